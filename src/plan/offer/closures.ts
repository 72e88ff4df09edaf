// Closes the addresses that are not for just any Service. Draining adds its own closures after this, and so do spilling and
// contention once it is known who will be served where.
import { formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { gather } from '../../core/collections.ts';
import { conditionOn } from '../../core/condition.ts';
import { idOf, refTo } from '../../targets/service.ts';
import type { Demand } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { type Closure, type Inventory, mapPools } from '../pool.ts';
import { usedElsewhere } from './used-elsewhere.ts';
import { reportTrespassers, takenWhileLeaving } from './reservations.ts';

export function closeAddresses(context: PlanContext, inventory: Inventory, { fixed, readyFixed }: Demand): Inventory {
  const { policies, external } = context;
  const pools = [...inventory.pools.values()];
  const kept = RangeSet.of(gather(policies.managed, ({ keep }) => keep));
  // An address that is only noted as held by request is like any other until its holder goes.
  const notes = gather(pools, ({ record }) => record.remembered).filter(({ by, since }) => (by ?? since) !== undefined);
  const noted = (isReserved: boolean): RangeSet =>
    RangeSet.of(notes.filter(({ by }) => (by === 'reservation') === isReserved).map(({ address }) => address));
  const [reserved, remembered] = [noted(true), noted(false)];
  // Whether a Service would be given the address that it asks for shows once the pools are laid out with it.
  const asked = RangeSet.of(gather([...fixed, ...readyFixed], ({ addresses }) => addresses));
  reportExternalClashes(context, inventory);
  reportTrespassers(context, inventory);
  const slipped = takenWhileLeaving(context, inventory);

  return mapPools(inventory, (pool) => {
    const usableOf = (isLost: boolean): RangeSet =>
      new RangeSet(gather(pool.record.blocks, ({ state, usable }) => ((state === 'gone') === isLost ? usable : [])));
    const gone = usableOf(true);
    // A provider may have given the same addresses again, in another block.
    const lost = gone.ranges.length > 0 ? gone.without(usableOf(false)) : gone;
    const closures: Closure[] = [
      { reason: 'lost', addresses: lost },
      // Anybody can write externalIPs. Where addresses cost money, that must not make the pool buy others.
      {
        reason: 'cluster',
        addresses: usedElsewhere(context, pool).with(pool.policy.offer.billed ? [] : external.ranges),
      },
      { reason: 'kept', addresses: kept },
      { reason: 'reserved', addresses: reserved },
      { reason: 'reserved', addresses: slipped, ignoresHolders: true },
      { reason: 'remembered', addresses: remembered },
    ];
    return {
      ...pool,
      closures: closures.filter(({ addresses }) => addresses.ranges.length > 0),
      asked: asked.without(lost),
    };
  });
}

function reportExternalClashes({ observation, external, decide }: PlanContext, { pools }: Inventory): void {
  if (external.ranges.length === 0) return;
  const billed = new RangeSet(
    gather([...pools.values()], ({ policy, object }) => (policy.offer.billed ? object.entries : [])),
  );
  const listers = new Map(
    observation.services.flatMap((service) => (service.external ?? []).map((each) => [each, service] as const)),
  );
  for (const service of observation.services) {
    for (const address of service.held) {
      const lister = listers.get(address);
      if (!lister || lister.namespace === service.namespace || !billed.has(address)) continue;
      decide.condition(
        conditionOn(refTo(service), {
          reason: 'AddressClash',
          message: `Its address ${formatAddress(address)} is also among the externalIPs of ${idOf(lister)}, which may get its traffic.`,
          fix: 'Take it out there. The admission plug-in DenyServiceExternalIPs prevents this.',
        }),
      );
    }
  }
}
