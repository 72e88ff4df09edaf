// Ledger records for what providers hand over.
import { type Family, familyOf } from '../addresses/address.ts';
import { formatRange, type Range, sizeOf } from '../addresses/range.ts';
import type { Block } from '../providers/contract.ts';
import { originOf, type ProviderState } from '../providers/state.ts';
import { begin } from './lifecycle.ts';
import type { BlockFields, BlockRecord } from './types.ts';

/** `ordered` stands in for the addresses of a reservation that has none yet. */
export function recordOf(
  block: Block,
  from: ProviderState,
  ordered: { family: Family; size: number },
  now: number,
): BlockRecord {
  const fields: BlockFields = {
    id: block.id,
    ...originOf(from),
    kind: block.owner ? 'ordered' : 'adopted',
    family: ordered.family,
    size: ordered.size,
    usable: [],
    ...(block.owner && { order: block.owner.order }),
    ...(block.tokenHash && { tokenHash: block.tokenHash }),
    ...addressesOf(block),
  };
  return begin(fields, stateOf(block), now);
}

export function carvedRecord(cidr: Range, from: ProviderState, now: number): BlockRecord {
  const fields: BlockFields = {
    id: formatRange(cidr),
    ...originOf(from),
    kind: 'carved',
    ...measure(cidr),
    usable: [cidr],
  };
  return begin(fields, 'active', now);
}

export function measure(cidr: Range): Pick<BlockFields, 'cidr' | 'family' | 'size'> {
  return { cidr, family: familyOf(cidr.first), size: Number(sizeOf(cidr)) };
}

export function addressesOf({ cidr, usable }: Block): Partial<BlockFields> {
  return cidr ? { ...measure(cidr), usable } : {};
}

export function stateOf({ state }: Block): 'pending' | 'denied' | 'unattached' | 'active' {
  return state === 'ready' ? 'active' : state;
}
