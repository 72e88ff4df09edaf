// Reports a block in use whose addresses the provider shows as somebody else's too. It stays in its pool, since taking
// addresses out would move Services.
import { isDeepStrictEqual } from 'node:util';
import { formatRange } from '../../addresses/range.ts';
import type { Cause } from '../../core/condition.ts';
import { type BlockRecord, nameOf } from '../../ledger/types.ts';
import type { Block } from '../../providers/contract.ts';

export function contests(pool: string, record: BlockRecord, { cidr, flaw }: Block): Cause[] {
  const hasMoved = cidr && !isDeepStrictEqual(cidr, record.cidr);
  const change = flaw ?? (hasMoved && `it has become ${formatRange(cidr)}`);
  if (!change) return [];
  return [
    {
      reason: 'BlockContested',
      message: `${nameOf(record)} stays in pool ${pool}, though at ${record.provider} ${change}.`,
      fix: 'Correct it there, before one address is used twice.',
    },
  ];
}
