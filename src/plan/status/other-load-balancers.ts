// Services whose status another load balancer writes too, such as a cloud controller that serves all that have no class.
import { parseAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { once } from '../../core/collections.ts';
import { causeOf, type Condition, conditionOn } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { type Ledger, recordedRanges } from '../../ledger/types.ts';
import { refTo, type Service, type Shown } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';

/** A cloud controller may come back only every few minutes. */
const CONTESTED_FOR_MS = 600_000;

export function rivalConditions({ config, observation, now }: PlanContext, ledger: Ledger): Condition[] {
  const { target } = config;
  const ownAddresses = once(
    () =>
      new RangeSet([
        ...observation.listings.map(({ range }) => range),
        ...recordedRanges(ledger),
        ...[...config.providers.values()].flatMap(({ offer }) => offer.space.ranges),
      ]),
  );
  const isForeign = (shown: Shown): boolean => {
    if (target.isOwnFieldManager(shown.by ?? '')) return false;
    const address = parseAddress(shown.text);
    return address === undefined || !ownAddresses().has(address);
  };
  // Our load balancer overwrites a rival at once and leaves no trace of it, so what was seen before counts too.
  const rivalOf = ({ shown, contestedAt = -Infinity }: Service): Shown | undefined => {
    if (shown?.before && now - contestedAt < CONTESTED_FOR_MS) return [shown, shown.before].find(isForeign);
    return shown?.by !== undefined && !shown.isCleared && isForeign(shown) ? shown : undefined;
  };

  const conditions: Condition[] = [];
  for (const service of observation.services) {
    const { loadBalancerClass } = service;
    const rival =
      loadBalancerClass !== undefined && observation.classes.includes(loadBalancerClass) && rivalOf(service);
    if (!rival) continue;
    const writer = rival.by === undefined ? 'Another load balancer' : `The field manager ${quote(rival.by)}`;
    const message = `${writer} writes ${quote(rival.text)}, which is in no pool, to its status.`;
    conditions.push(conditionOn(refTo(service), causeOf('RivalLoadBalancer', message)));
  }
  return conditions;
}
