// Finds the ConfigMaps that kube-vip-cloud-provider reads, and writes their keys as a config has them.
import { formatRange } from '../../addresses/range.ts';
import { areApart, RangeSet } from '../../addresses/range-set.ts';
import type { Discovery, FoundPool, Install, Survey } from '../discovery.ts';
import { rangesOf } from '../entry-list.ts';
import { allocatorsIn } from './allocator.ts';
import { type ConfigMapRecord, configMapResource, GLOBAL, type PoolKey, usesDhcp, winningKey } from './config-map.ts';

const USUAL = 'kube-system/kubevip';

export const kubeVipDiscovery: Discovery = { firstPool: GLOBAL, find };

async function find(survey: Survey): Promise<Install[]> {
  const allocators = new Map(survey.workloads.flatMap(allocatorsIn).map((each) => [each.configMap ?? USUAL, each]));
  const installs = await Promise.all(
    (allocators.size > 0 ? [...allocators.keys()] : [USUAL]).map(async (location) => {
      const [namespace = '', name = ''] = location.split('/');
      const [configMap] = (await survey.list(configMapResource(namespace, name))) ?? [];
      const allocator = allocators.get(location);
      if (!configMap && !allocator) return [];
      const keys = configMap
        ? [...configMap.keys.values()].map((key) => ({ key, why: whyLeftOut(configMap, key) }))
        : [];
      return {
        target: { namespace, configMap: name, loadBalancerClass: allocator?.loadBalancerClass },
        isDeployed: allocator !== undefined,
        pools: keys.flatMap(({ key, why }) => (why === undefined ? describeKey(key) : [])),
        remarks: keys.flatMap(({ key, why }) => (why === undefined ? [] : `The key ${key.key} is left out: ${why}.`)),
      };
    }),
  );
  return installs.flat();
}

function whyLeftOut(configMap: ConfigMapRecord, key: PoolKey): string | undefined {
  const winner = winningKey(configMap, key.pool);
  if (winner && winner !== key) return `kube-vip never reads it, since ${winner.key} goes first`;
  if (key.entries.length === 0 || key.entries.some(({ range }) => !range)) return 'kube-vip cannot read its value';
  return usesDhcp(key, 4) ? 'its addresses come by DHCP' : undefined;
}

function describeKey({ pool, entries }: PoolKey): FoundPool {
  const ranges = rangesOf(entries);
  return {
    name: pool,
    settings: { addresses: (areApart(ranges) ? ranges : new RangeSet(ranges).ranges).map(formatRange) },
  };
}
