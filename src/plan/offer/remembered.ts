// Remembers the addresses that Services hold by request, so that each stays closed for releaseAfter once its Service has
// gone, and a reinstall gets it back. It is noted while it is held, since the Service may go while poolsync is down.
import type { Address } from '../../addresses/address.ts';
import { single } from '../../addresses/range.ts';
import { indexOverlaps } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, gather } from '../../core/collections.ts';
import { type Remembered, roomIn } from '../../ledger/types.ts';
import { idOf } from '../../targets/service.ts';
import type { PlanContext } from '../context.ts';
import { type Inventory, mapPools, type Pool, recordsIn, withRecord } from '../pool.ts';

/** Over all pools. They also give way to blocks as the ledger fills. */
const MOST_REMEMBERED = 2000;
/** How many a namespace may have beyond the most that it has held at one time. */
const MOST_BEYOND_HELD = 16;

export function remember(context: PlanContext, inventory: Inventory): Inventory {
  const { observation, now, decide } = context;
  const pools = [...inventory.pools.values()];
  const before = gather(pools, ({ record }) => record.remembered);
  const owners = new Map<Address, string>();
  for (const service of observation.services)
    if (service.isRequested) for (const address of service.held) owners.set(address, idOf(service));
  if (before.length + owners.size === 0) return inventory;

  const homeOf = homeFinder(pools);
  const all = new Map<Address, Remembered>();
  for (const each of before) {
    const { address, service, since = now } = each;
    const until = since + (homeOf(address)?.policy.releaseAfter ?? 0);
    if (owners.has(address)) all.set(address, each);
    else if (until > now && !context.held.has(address)) all.set(address, { address, service, since });
    if (!owners.has(address)) decide.requeue(until);
  }
  for (const [address, service] of owners)
    if (homeOf(address)) all.set(address, { address, service, since: undefined });

  const room = Math.max(0, Math.min(MOST_REMEMBERED, roomIn(recordsIn(inventory))));
  const byPool = new Map<string | undefined, Remembered[]>();
  for (const each of withinBounds([...all.values()], before).slice(0, room))
    append(byPool, homeOf(each.address)?.name, each);
  return mapPools(inventory, (pool) => withRecord(pool, { remembered: byPool.get(pool.name) ?? [] }));
}

/** The pool that has the address, or else the first that could come to carve it. */
function homeFinder(pools: readonly Pool[]): (address: Address) => Pool | undefined {
  const poolsAt = indexOverlaps(
    gather(pools, (pool) =>
      [...pool.policy.addresses, ...gather(pool.record.blocks, ({ usable }) => usable)].map(
        (range) => [range, pool] as const,
      ),
    ),
  );
  return (address) =>
    poolsAt(single(address))[0] ?? pools.find(({ policy: { offer } }) => !offer.billed && offer.space.has(address));
}

/** A namespace that asks for one address after another loses the memory of the oldest. */
function withinBounds(all: readonly Remembered[], before: readonly Remembered[]): Remembered[] {
  const earlier = byNamespace(before);
  const dropped = new Set(
    [...byNamespace(all)].flatMap(([namespace, own]) => {
      const idle = oldestFirst(own);
      const most = Math.max(earlier.get(namespace)?.length ?? 0, own.length - idle.length + MOST_BEYOND_HELD);
      return idle.slice(0, Math.max(0, own.length - most));
    }),
  );
  return all.filter((each) => !dropped.has(each));
}

function byNamespace(all: readonly Remembered[]): Map<string, Remembered[]> {
  const groups = new Map<string, Remembered[]>();
  for (const each of all) append(groups, each.service.slice(0, each.service.indexOf('/')), each);
  return groups;
}

/** Those whose Services have gone. */
function oldestFirst(all: readonly Remembered[]): Remembered[] {
  return all.filter(({ since }) => since !== undefined).sort((a, b) => (a.since ?? 0) - (b.since ?? 0));
}

/** The addresses that would be room if they were forgotten, in the order in which they give way. */
export function forgettable({ mentioned, model }: PlanContext, pool: Pool): Address[] {
  const { name, record, policy, closures, entries } = pool;
  if (record.remembered.length === 0) return [];
  const active = gather(record.blocks, ({ state, usable }) => (state === 'active' ? usable : []));
  const ours = new RangeSet([...policy.addresses, ...gather(active, (range) => entries.barred.outside(range))]);
  return oldestFirst(record.remembered)
    .map(({ address }) => address)
    .filter(
      (address) => ours.has(address) && !mentioned.has(address) && model.capacity(name, RangeSet.of([address])) > 0,
    )
    .filter((address) => closures.every(({ reason, addresses }) => reason === 'remembered' || !addresses.has(address)));
}

export function forget(pool: Pool, addresses: readonly Address[]): Pool {
  if (addresses.length === 0) return pool;
  const forgotten = RangeSet.of(addresses);
  const closures = pool.closures.map((each) =>
    each.reason === 'remembered' ? { ...each, addresses: each.addresses.without(forgotten) } : each,
  );
  const remembered = pool.record.remembered.filter(({ address }) => !forgotten.has(address));
  return withRecord({ ...pool, closures }, { remembered });
}
