// Finds Cilium, and writes its pools as a config has them. Its classes and families are read at run time.
import { formatRange } from '../../addresses/range.ts';
import { findContainer } from '../../kube/workloads.ts';
import type { Discovery, Install, Survey } from '../discovery.ts';
import { OPERATOR_IMAGE } from './checks.ts';
import { type PoolRecord, poolResource, usableIn } from './pools.ts';

export const ciliumDiscovery: Discovery = { firstPool: 'lan', find };

async function find(survey: Survey): Promise<Install[]> {
  const operator = findContainer(survey.workloads, OPERATOR_IMAGE);
  const namespace = operator?.workload.namespace ?? 'kube-system';
  const pools = (await survey.list(poolResource(namespace)))?.map((pool) => ({ pool, why: whyLeftOut(pool) }));
  if (!pools) return [];
  return [
    {
      target: { namespace },
      isDeployed: operator !== undefined,
      pools: pools.flatMap(({ pool: { name, entries, serviceSelector }, why }) =>
        why === undefined ? { name, settings: { addresses: usableIn(entries).map(formatRange), serviceSelector } } : [],
      ),
      remarks: pools.flatMap(({ pool, why }) => (why === undefined ? [] : `Pool ${pool.name} is left out: ${why}.`)),
    },
  ];
}

function whyLeftOut({ entries, disabled, conflict, otherInstall }: PoolRecord): string | undefined {
  if (otherInstall !== undefined) return `the poolsync in ${otherInstall} writes it`;
  if (disabled) return 'it is disabled';
  if (conflict !== undefined) return 'Cilium has switched it off, since it overlaps another';
  if (entries.length === 0) return 'it has no addresses';
  return entries.some(({ range }) => !range) ? 'Cilium cannot read one of its blocks' : undefined;
}
