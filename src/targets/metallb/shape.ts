// The settings that a declared pool should have. A setting that would take the address from a Service is held back.
import { endsIn0Or255 } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { isDeepStrictEqual } from 'node:util';
import { OUR_LABEL } from '../../kube/cluster.ts';
import type { Cause } from '../../core/condition.ts';
import { wouldEvict } from '../causes.ts';
import { rangesOf } from '../entry-list.ts';
import { rulesOf } from './eligibility.ts';
import type { NamespaceRecord, PoolRecord, PoolShape } from './objects.ts';
import type { MetalLbService } from './service.ts';
import type { MetalLbPolicy } from './pool-settings.ts';

export function declaredShape(
  policy: MetalLbPolicy,
  live: PoolRecord | undefined,
  services: readonly MetalLbService[],
  namespaces: readonly NamespaceRecord[],
): { shape: PoolShape; heldBack: Cause[] } {
  const othersLabels = Object.entries(live?.labels ?? {}).filter(([key]) => !live?.appliedLabels.includes(key));
  let shape: PoolShape = {
    name: policy.name,
    labels: { ...Object.fromEntries(othersLabels), ...policy.labels, ...OUR_LABEL },
    autoAssign: policy.autoAssign ?? true,
    avoidBuggyIPs: policy.avoidBuggyIPs ?? false,
    serviceAllocation: policy.serviceAllocation,
  };
  const heldBack: Cause[] = [];
  if (!live) return { shape, heldBack };

  const holdBack = (key: 'avoidBuggyIPs' | 'serviceAllocation', evicts: (holder: MetalLbService) => boolean): void => {
    if (isDeepStrictEqual(shape[key], live[key])) return;
    const addresses = new RangeSet(rangesOf(live.entries));
    const evicted = services.filter((each) => each.request && each.held.some((a) => addresses.has(a)) && evicts(each));
    if (evicted.length === 0) return;
    shape = { ...shape, [key]: live[key] };
    heldBack.push(wouldEvict(policy.name, key, evicted));
  };
  const rules = rulesOf(shape, namespaces);
  holdBack('avoidBuggyIPs', ({ held }) => rules.avoidBuggyIPs && held.some(endsIn0Or255));
  holdBack('serviceAllocation', (holder) => !rules.admits(holder));
  return { shape, heldBack };
}
