// The part of the config that changes during a history, and what should drain by it.
import type { Address } from '../../src/addresses/address.ts';
import { contains, parseRange } from '../../src/addresses/range.ts';
import type { Json } from '../support/api.ts';
import type { World } from './world.ts';

const SPARE = '10.0.3.0/24';
const LAN_RANGES = [
  { ranges: ['10.0.0.16/28', '10.0.1.64/26', SPARE, 'fd00::/112'], exclude: [] },
  { ranges: ['10.0.0.16/28', '10.0.1.64/26', SPARE, 'fd00::/112'], exclude: ['10.0.0.17', '10.0.0.22', '10.0.1.65'] },
  { ranges: ['10.0.0.18-10.0.0.25', '10.0.1.66-10.0.1.127', SPARE, 'fd00::/112'], exclude: [] },
  { ranges: ['10.0.1.64/26', SPARE, 'fd00::1:0/112'], exclude: [] },
];
export const OFFICE = '10.2.0.0/24';

const isIn = (ranges: string[], address: Address) => ranges.some((range) => contains(parseRange(range)!, address));

export class Edits {
  lan = LAN_RANGES[0]!;
  /** Of the paid pool. `office` is a static provider. */
  provider = 'vendor';
  readonly retire: Record<'paid' | 'lan', string[] | true> = { paid: [], lan: [] };

  /** The pools that are not in the config, and since when. */
  readonly removed = new Map<'paid' | 'lan', number>();

  isClosed(pool: 'paid' | 'lan') {
    return this.retire[pool] === true || this.removed.has(pool);
  }

  isRetired(address: Address) {
    const pool = isOfPaidPool(address) ? 'paid' : 'lan';
    return this.isClosed(pool) || isIn(this.retire[pool] as string[], address);
  }

  /** Whether the settings would no longer yield an address that poolsync once ordered or carved. */
  isMisfit(address: Address) {
    if (isOfPaidPool(address)) return isIn([OFFICE], address) !== (this.provider === 'office');
    return !isIn(this.lan.ranges, address) || isIn(this.lan.exclude, address);
  }
}

export const isOfPaidPool = (address: Address) => isIn([OFFICE, '198.18.0.0/15'], address);

/** poolsync starts afresh under a new config: now, or in the middle of one of its next writes. */
const edit = (change: (edits: Edits, world: World) => unknown) => (world: World) => {
  const apply = () => {
    world.note('the edit takes effect');
    change(world.edits, world);
    world.reload();
  };
  if (world.random(2)) apply();
  else world.ambush = apply;
};

export const EDIT_EVENTS: Record<string, [weight: number, happen: (world: World) => unknown]> = {
  'a block is retired': [
    2,
    edit(({ retire }, world) => {
      const cidr = world.pick(world.ledger().flatMap(({ blocks }) => blocks.flatMap(({ cidr }: Json) => cidr ?? [])));
      if (!cidr) return;
      const pool = isOfPaidPool(parseRange(cidr)!.first) ? 'paid' : 'lan';
      retire[pool] = retire[pool] === true ? [cidr] : [...retire[pool].slice(-2), cidr];
    }),
  ],
  'a pool is retired, or retire is taken away': [
    2,
    edit(({ retire }, world) => (retire[world.pick(['paid', 'lan'] as const)] = world.random(4) === 0 || [])),
  ],
  'a pool leaves the config, or comes back': [
    2,
    edit(({ removed }, world) => {
      const pool = world.isAnnotated ? 'lan' : world.pick(['paid', 'lan'] as const);
      if (!removed.delete(pool)) removed.set(pool, world.clock.now);
    }),
  ],
  'a pool changes its provider': [
    1,
    edit((edits) => (edits.provider = edits.provider === 'vendor' ? 'office' : 'vendor')),
  ],
  'the ranges change': [1, edit((edits, world) => (edits.lan = world.pick(LAN_RANGES)))],
};
