// What an IPAddressPool would lose if the config ruled it from now on. A setting that the config gives another value is no
// loss: somebody has chosen that.
import type { PoolInput } from '../../core/pool-settings.ts';
import { MANAGED_BY, OUR_LABEL } from '../../kube/cluster.ts';
import { selects } from './speaker-rules.ts';
import { ADVERTISEMENT_KINDS, type AdvertisementRecord, type PoolRecord } from './objects.ts';
import type { PoolKeys } from './pool-settings.ts';

export function lostByTakeOver(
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
