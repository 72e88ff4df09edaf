// What NetBox records inside poolsync's blocks: the IP range that hides one, and other people's records. No I/O.
import { formatAddress } from '../../addresses/address.ts';
import { covers, formatRange, overlaps } from '../../addresses/range.ts';
import type { Intruder } from '../contract.ts';
import { isChecked, type Prefix } from './records.ts';

/** An IP address or IP range. */
export interface Entry extends Intruder {
  readonly id: number;
  /** For a range that poolsync made: the id of the prefix that it hides. */
  readonly hides?: number;
  readonly isPopulated?: boolean;
}

export const COVER_PHRASE = 'poolsync hides prefix';

export function coveredPrefix(description: string): number | undefined {
  const [, id] = new RegExp(`${COVER_PHRASE} (\\d+)`).exec(description) ?? [];
  return id === undefined ? undefined : Number(id);
}

/** NetBox's "first available IP" skips a range that is marked as populated, but no child prefix. */
export function coverFor({ id, prefix, vrf }: Prefix): object {
  const length = formatRange(prefix).split('/')[1] ?? '';
  const [start, end] = [prefix.first, prefix.last].map((address) => `${formatAddress(address)}/${length}`);
  return {
    start_address: start,
    end_address: end,
    vrf: vrf?.id,
    mark_populated: true,
    description: `${COVER_PHRASE} ${id}`,
  };
}

/** Another cluster's unchecked prefix is about to give way, and one around the block takes nothing from it. */
export function intrudersIn(block: Prefix, hosts: readonly Entry[], prefixes: readonly Prefix[]): Intruder[] {
  return [
    ...hosts.filter(({ range, hides }) => overlaps(range, block.prefix) && hides !== block.id),
    ...prefixes
      .filter((other) => other.id !== block.id && covers(block.prefix, other.prefix) && isChecked(other))
      .map((other) => ({
        name: `prefix ${formatRange(other.prefix)} (id ${other.id})`,
        range: other.prefix,
        since: other.created,
      })),
  ].map(({ name, range, since }) => ({ name, range, since }));
}
