// What each address is used for, as runs of like addresses. Pure, and it enumerates only what Services hold.
import { type Address, compareAddresses } from '../../addresses/address.ts';
import { type Range, single } from '../../addresses/range.ts';
import { indexOverlaps } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, gather } from '../../core/collections.ts';
import { recordedRanges } from '../../ledger/types.ts';
import type { PlanInput } from '../../plan/context.ts';
import type { Closure } from '../../plan/pool.ts';
import type { Plan } from '../../plan/plan.ts';
import { idOf } from '../../targets/service.ts';

/** Where several apply, the first counts. */
export const USES = ['held', 'cluster', 'excluded', 'reserved', 'kept', 'remembered', 'free', 'unclaimed'] as const;

export type Use = (typeof USES)[number];

export interface Run extends Range {
  readonly use: Use;
  readonly pool?: string;
  /** Those that hold it, or for which it waits. */
  readonly services?: readonly string[];
}

/** A provider's addresses, or those of a pool that are no provider's. */
export interface Area {
  readonly kind: 'provider' | 'pool';
  readonly name: string;
  readonly runs: readonly Run[];
}

/** The others close an address for a moment only. */
const USE_OF_CLOSURE: Partial<Record<Closure['reason'], Use>> = {
  lost: 'excluded',
  excluded: 'excluded',
  draining: 'excluded',
  cluster: 'cluster',
  kept: 'kept',
  reserved: 'reserved',
  remembered: 'remembered',
};

type Input = Pick<PlanInput, 'config' | 'observation' | 'ledger'>;

/** What is ours goes by the stored ledger, since `plan` has already made its next step. */
export function areasOf(input: Input, plan: Plan): Area[] {
  const { config, ledger = [] } = input;
  const owned = ownedRanges(input, plan);
  const runsIn = divider(input, plan, owned);

  const blocks = gather(ledger, (record) => record.blocks).filter(({ kind }) => kind !== 'carved');
  const names = new Set([...config.providers.keys(), ...blocks.map(({ provider }) => provider)]);
  const providers = [...names].map((name) => {
    const provider = config.providers.get(name);
    const own = blocks.filter((block) => block.provider === name);
    const ranges = provider?.carve && provider.bounds?.ranges;
    const usable = ranges ? provider.offer.space : new RangeSet(gather(own, (block) => block.usable));
    return { name, all: ranges ?? new RangeSet(own.flatMap(({ cidr }) => cidr ?? [])), usable };
  });

  const covered = new RangeSet(gather(providers, ({ all }) => all.ranges));
  const rest = new Map<string, Range[]>();
  for (const [range, pool] of owned) for (const piece of covered.outside(range)) append(rest, pool, piece);
  return [
    ...providers.map(({ name, all, usable }): Area => ({ kind: 'provider', name, runs: runsIn(all, usable) })),
    ...[...rest].map(([name, ranges]): Area => {
      const all = new RangeSet(ranges);
      return { kind: 'pool', name, runs: runsIn(all, all) };
    }),
  ].filter(({ runs }) => runs.length > 0);
}

function ownedRanges({ observation, ledger = [] }: Input, { policies }: Plan): (readonly [Range, string])[] {
  const of = (pool: string, ranges: readonly Range[]): (readonly [Range, string])[] =>
    ranges.map((range) => [range, pool]);
  return [
    ...observation.listings.map(({ pool, range }) => [range, pool] as const),
    ...gather(ledger, (record) => of(record.name, [...recordedRanges([record]), ...record.addresses])),
    ...gather(policies.managed, ({ name, addresses }) => of(name, addresses)),
  ];
}

/** Returns the function that cuts `all` into runs. What is not `usable` of it is excluded. */
function divider(
  { observation }: Input,
  plan: Plan,
  owned: readonly (readonly [Range, string])[],
): (all: RangeSet, usable: RangeSet) => Run[] {
  const holders = new Map<Address, string[]>();
  for (const service of observation.services) for (const each of service.held) append(holders, each, idOf(service));
  const awaited = new Map<Address, string[]>();
  for (const { address, service } of gather(plan.ledger, ({ remembered }) => remembered))
    append(awaited, address, service);

  // Pools share most of their closures.
  const closed = new Map<Use | undefined, RangeSet[]>();
  for (const { closures } of plan.pools.values())
    for (const { reason, addresses } of closures) append(closed, USE_OF_CLOSURE[reason], addresses);
  for (const addresses of [observation.usedByCluster, observation.inOtherPools]) append(closed, 'cluster', addresses);
  closed.set('held', [RangeSet.of([...holders.keys()])]);
  closed.set('free', [new RangeSet(owned.map(([range]) => range))]);
  const layers = USES.map((use) => ({
    use,
    addresses: new RangeSet(gather([...new Set(closed.get(use))], ({ ranges }) => ranges)),
  }));

  const ownersOf = indexOverlaps(owned, ([range]) => range);
  const withPool = (range: Range, use: Use): Run[] => {
    const runs: Run[] = [];
    let rest = new RangeSet([range]);
    for (const [entry, pool] of ownersOf(range)) {
      runs.push(...rest.inside(entry).map((piece) => ({ ...piece, use, pool })));
      rest = rest.without(new RangeSet([entry]));
    }
    return [...runs, ...rest.ranges.map((piece) => ({ ...piece, use }))];
  };
  const withServices = (run: Run): Run[] => {
    const names =
      run.use === 'held' ? holders : run.use === 'remembered' || run.use === 'reserved' ? awaited : undefined;
    if (!names) return [run];
    return Array.from({ length: Number(run.last - run.first) + 1 }, (_, index) => {
      const address = run.first + BigInt(index);
      return { ...run, ...single(address), services: names.get(address)?.toSorted() };
    });
  };

  return (all, usable) => {
    let rest = all;
    const runs = layers.flatMap(({ use, addresses }) => {
      const layer =
        use === 'unclaimed' ? all : use === 'excluded' ? addresses.with(all.without(usable).ranges) : addresses;
      const pieces = gather(rest.ranges, (range) => layer.inside(range));
      rest = rest.without(layer);
      return gather(pieces, (range) => withPool(range, use));
    });
    return joined(gather(runs, withServices).sort((a, b) => compareAddresses(a.first, b.first)));
  };
}

function joined(sorted: readonly Run[]): Run[] {
  const runs: Run[] = [];
  for (const run of sorted) {
    const last = runs.at(-1);
    const isLike = last?.use === run.use && last.pool === run.pool && last.services?.join() === run.services?.join();
    if (isLike && last.last + 1n === run.first) runs[runs.length - 1] = { ...last, last: run.last };
    else runs.push(run);
  }
  return runs;
}
