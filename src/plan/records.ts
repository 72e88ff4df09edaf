// Ledger records for what providers hand over.
import { type Family, familyOf } from '../addresses/address.ts';
import { formatRange, type Range, sizeOf } from '../addresses/range.ts';
import type { Block } from '../providers/contract.ts';
import type { ProviderState } from '../providers/state.ts';
import type { BlockRecord } from '../ledger/types.ts';

/** `ordered` stands in for the addresses of a reservation that has none yet. */
export function recordOf(
  block: Block,
  { name, provider }: ProviderState,
  ordered: { family: Family; size: number },
  now: number,
): BlockRecord {
  const record: BlockRecord = {
    id: block.id,
    provider: name,
    source: provider.source,
    kind: block.owner ? 'ordered' : 'adopted',
    state: stateOf(block),
    since: now,
    family: ordered.family,
    size: ordered.size,
    usable: [],
    ...(block.owner && { order: block.owner.order }),
  };
  return Object.assign(record, addressesOf(block));
}

export function carvedRecord(cidr: Range, { name, provider }: ProviderState, now: number): BlockRecord {
  const id = formatRange(cidr);
  const origin = { provider: name, source: provider.source };
  return { id, ...origin, kind: 'carved', state: 'active', since: now, ...measure(cidr), usable: [cidr] };
}

export function measure(cidr: Range): Pick<BlockRecord, 'cidr' | 'family' | 'size'> {
  return { cidr, family: familyOf(cidr.first), size: Number(sizeOf(cidr)) };
}

export function addressesOf({ cidr, usable }: Block): Partial<BlockRecord> {
  return cidr ? { ...measure(cidr), usable } : {};
}

export function stateOf({ state }: Block): BlockRecord['state'] {
  return state === 'ready' ? 'active' : state;
}
