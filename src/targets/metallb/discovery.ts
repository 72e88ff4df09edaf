// Finds MetalLB's installs, and writes their pools as a config has them.
import { formatRange } from '../../addresses/range.ts';
import { MANAGED_BY, type Resource } from '../../kube/cluster.ts';
import type { Discovery, FoundPool, Install, Survey } from '../discovery.ts';
import { rangesOf } from '../entry-list.ts';
import { DEFAULT_LENGTHS } from './advertisement.ts';
import { controllersIn } from './controller.ts';
import {
  ADVERTISEMENT_KINDS,
  type AdvertisementRecord,
  advertisementResource,
  type PoolRecord,
  poolResource,
} from './objects.ts';
import { selecting } from './speaker-rules.ts';

export const metalLbDiscovery: Discovery = { firstPool: 'lan', find };

async function find(survey: Survey): Promise<Install[]> {
  const controllers = survey.workloads.flatMap(controllersIn).filter(({ isWebhookOnly }) => !isWebhookOnly);
  const everywhere: Resource<string> = {
    ...poolResource(''),
    namespace: undefined,
    read: ({ metadata }) => metadata?.namespace ?? '',
  };
  // A controller reads only the pools of one namespace.
  const namespaces =
    controllers.length > 0 ? controllers.map(({ namespace }) => namespace) : await survey.list(everywhere);
  if (!namespaces) return [];

  return Promise.all(
    [...new Set(namespaces.length > 0 ? namespaces : ['metallb-system'])].map(async (namespace) => {
      const [pools = [], l2 = [], bgp = []] = await Promise.all([
        survey.list(poolResource(namespace)),
        survey.list(advertisementResource('l2', namespace)),
        survey.list(advertisementResource('bgp', namespace)),
      ]);
      const controller = controllers.find((each) => each.namespace === namespace);
      const isValid = ({ entries }: PoolRecord): boolean => entries.length > 0 && entries.every(({ range }) => range);
      return {
        target: { namespace, loadBalancerClass: controller?.loadBalancerClass },
        isDeployed: controller !== undefined,
        pools: pools.filter(isValid).map((pool) => describePool(pool, [...l2, ...bgp], survey.isForNewCluster)),
        remarks: pools
          .filter((pool) => !isValid(pool))
          .map(({ name }) => `Pool ${name} is left out, since MetalLB cannot read its addresses. Correct them first.`),
      };
    }),
  );
}

function describePool(pool: PoolRecord, all: readonly AdvertisementRecord[], isForNewCluster: boolean): FoundPool {
  const advertisements = selecting(all, pool);
  const theirs = advertisements.filter(({ ours }) => !ours);
  const copied = advertisements.find(({ ours }) => ours) ?? (isForNewCluster && !theirs[1] ? theirs[0] : undefined);
  const names = theirs.map(({ protocol, name }) => `${ADVERTISEMENT_KINDS[protocol].kind} ${name}`).join(' and ');
  const selected = theirs
    .flatMap(({ spec }) => spec.ipAddressPoolSelectors ?? [])
    .flatMap(({ matchLabels = {}, matchExpressions = [] }) => [
      ...Object.keys(matchLabels),
      ...matchExpressions.map(({ key }) => key),
    ]);
  const labels = Object.entries(pool.labels).filter(
    ([key]) => key !== MANAGED_BY && [...selected, ...pool.appliedLabels].includes(key),
  );
  return {
    name: pool.name,
    settings: {
      addresses: rangesOf(pool.entries).map(formatRange),
      autoAssign: pool.autoAssign ? undefined : false,
      avoidBuggyIPs: pool.avoidBuggyIPs ? true : undefined,
      serviceAllocation: pool.serviceAllocation,
      labels: unlessEmpty(labels),
      annotations: unlessEmpty(
        Object.entries(pool.appliedAnnotations).filter(([key]) => !key.includes('poolsync.io/')),
      ),
      advertise: copied?.protocol ?? 'none',
      advertisement: copied && settingsOf(copied),
    },
    comments: {
      advertise:
        theirs.length > 0
          ? copied
            ? `a copy of ${names}, for a new cluster`
            : `keep your ${names}`
          : copied
            ? undefined
            : 'MetalLB does not announce it today. To change that, write l2 or bgp',
    },
  };
}

/** Less the choice of pools, and the lengths that the API server fills in. */
function settingsOf({ spec }: AdvertisementRecord): object | undefined {
  return unlessEmpty(
    Object.entries(spec).filter(([key, value]) => !key.startsWith('ipAddressPool') && value !== DEFAULT_LENGTHS[key]),
  );
}

function unlessEmpty(entries: readonly [string, unknown][]): object | undefined {
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
