import { extended } from '../../core/collections.ts';
import type { PoolInput } from '../../core/pool-settings.ts';
import { type ClusterView, MANAGED_BY, OUR_LABEL } from '../../kube/cluster.ts';
import { may } from '../../kube/permissions.ts';
import { choice, objectName, section, text } from '../../schema/values.ts';
import type { OwnObservation, TargetType } from '../contract.ts';
import { rangesOf } from '../entry-list.ts';
import { annotatedAmong, ownershipOf } from '../pool-metadata.ts';
import { validateAdvertisement } from './advertisement.ts';
import { announcedProbe } from './announced.ts';
import { metalLbAnnouncers } from './announcers.ts';
import { metalLbChecks } from './checks.ts';
import { metalLbDiscovery } from './discovery.ts';
import { MetalLbModel } from './model.ts';
import {
  ADVERTISEMENT_KINDS,
  type AdvertisementRecord,
  advertisementResource,
  NAMESPACES,
  POOL_OBJECTS,
  type PoolRecord,
  poolResource,
} from './objects.ts';
import { POOL_KEYS, type PoolKeys } from './pool-settings.ts';
import { serviceResource } from './service.ts';
import { selects } from './speaker-rules.ts';
import { type BgpMode, speakerResources } from './speakers.ts';
import { type MetalLbState, poolRef } from './state.ts';
import { NO_NOTES, notesResource } from './undo.ts';

interface Settings {
  readonly namespace: string;
  readonly loadBalancerClass?: string;
  readonly bgpMode?: BgpMode;
}

export const metalLb: TargetType<Settings> = {
  type: 'metallb',
  title: 'MetalLB',
  poolKeys: POOL_KEYS,
  poolObjects: POOL_OBJECTS,
  settings: section({
    type: choice('metallb'),
    namespace: objectName
      .default('metallb-system')
      .describe("MetalLB's namespace; also holds the ledger and the Lease"),
    loadBalancerClass: text.optional().describe('The --lb-class that MetalLB was started with'),
    bgpMode: choice('native', 'frr')
      .optional()
      .describe("The speakers' BGP mode, with frr for FRR-K8s too. By default it is read from their DaemonSet"),
  }),
  addressAnnotations: ['metallb.io/loadBalancerIPs', 'metallb.universe.tf/loadBalancerIPs'],
  dialect: {
    namesPool: true,
    annotations: ({ pool, sharingKey, addresses }) => ({
      'metallb.io/address-pool': pool,
      'metallb.io/allow-shared-ip': sharingKey,
      'metallb.io/loadBalancerIPs': addresses,
    }),
  },
  discovery: metalLbDiscovery,
  create(settings, addressAnnotations) {
    const { namespace, loadBalancerClass, bgpMode } = settings;
    const services = serviceResource(loadBalancerClass, addressAnnotations);
    const pools = poolResource(namespace);
    const advertisements = [advertisementResource('l2', namespace), advertisementResource('bgp', namespace)];
    const speakers = speakerResources(namespace, bgpMode);
    const notes = notesResource(namespace);
    const stateIn = (cluster: ClusterView): MetalLbState => ({
      namespace,
      services: cluster.records(services),
      pools: new Map(cluster.records(pools).map((pool) => [pool.name, pool])),
      advertisements: advertisements.flatMap((resource) => cluster.records(resource)),
      namespaces: cluster.records(NAMESPACES),
      speakers: speakers.read(cluster),
      notes: cluster.whyUnreadable?.(notes) === undefined ? (cluster.records(notes)[0] ?? NO_NOTES) : undefined,
    });
    return {
      type: 'metallb',
      namespace,
      settings,
      home: "MetalLB's pools",
      resources: [pools, ...advertisements, NAMESPACES, services, ...speakers.resources, notes],
      permissions: [
        ...[pools, ...advertisements].flatMap((kind) => may(['create', 'patch', 'delete'], kind, namespace)),
        ...may(['patch'], notes, namespace, notes.name),
      ],
      checks: metalLbChecks,
      probe: announcedProbe(namespace, stateIn),
      announcers: metalLbAnnouncers(namespace, services),
      // It is named after the program.
      isOwnFieldManager: (manager) => manager === 'controller' || /metallb/i.test(manager),
      validatePool: validateAdvertisement,
      observe: (cluster) => observe(stateIn(cluster), [loadBalancerClass ?? '']),
    };
  },
};

function observe(state: MetalLbState, classes: readonly string[]): OwnObservation {
  const pools = [...state.pools.values()];
  return {
    services: state.services,
    classes,
    listings: pools.flatMap(({ name, entries }) => rangesOf(entries).map((range) => ({ pool: name, range }))),
    annotated: annotatedAmong(pools),
    pool: (name) => {
      const live = state.pools.get(name);
      return extended(ownershipOf(live), {
        ref: poolRef(state, name),
        mayBeEmptied: false,
        onlyFor: live?.serviceAllocation?.namespaceSelectors?.length ? undefined : live?.serviceAllocation?.namespaces,
        entries: rangesOf(live?.entries ?? []),
        lostByTakeOver: (pool: PoolInput) => (live ? lostByTakeOver(pool, live, state.advertisements) : []),
      });
    },
    model: (policies, families, refusals) => new MetalLbModel(state, policies, families, refusals),
  };
}

/**
 * What an IPAddressPool would lose if the config ruled it from now on. A setting that the config gives another value is
 * no loss: somebody has chosen that.
 */
function lostByTakeOver(
  pool: PoolInput & PoolKeys,
  live: PoolRecord,
  advertisements: readonly AdvertisementRecord[],
): string[] {
  const allocation = Object.entries(live.serviceAllocation ?? {})
    .filter(([key]) => !Object.hasOwn(pool.serviceAllocation ?? {}, key))
    .filter(([, value]) => (Array.isArray(value) ? value.length > 0 : value !== 0))
    .map(([key, value]) => `serviceAllocation.${key}: ${JSON.stringify(value)}`);
  const relabelled = { ...live, labels: { ...live.labels, ...pool.labels, ...OUR_LABEL } };
  const unselected = advertisements
    .filter((each) => selects(each, live) && !selects(each, relabelled))
    .map(
      ({ protocol, name }) =>
        `the label by which ${ADVERTISEMENT_KINDS[protocol].kind} ${name} selects it (${MANAGED_BY} cannot stay, so select the pool by name)`,
    );
  return [
    ...(!live.autoAssign && pool.autoAssign === undefined ? ['autoAssign: false'] : []),
    ...(live.avoidBuggyIPs && pool.avoidBuggyIPs === undefined ? ['avoidBuggyIPs: true'] : []),
    ...allocation,
    ...unselected,
  ];
}
