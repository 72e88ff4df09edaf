// Reports a block in use whose addresses the provider shows as somebody else's too. It stays in its pool, since taking
// addresses out would move Services.
import { isDeepStrictEqual } from 'node:util';
import type { Address } from '../../addresses/address.ts';
import { formatRange } from '../../addresses/range.ts';
import { perObject } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { type BlockRecord, nameOf } from '../../ledger/types.ts';
import type { Block, Intruder } from '../../providers/contract.ts';
import type { Observation } from '../../targets/contract.ts';

const MOST_NAMED = 3;

export function contests(observation: Observation, pool: string, record: BlockRecord, block: Block): Cause[] {
  const { cidr, flaw, intruders = [], refusal } = block;
  const causes: Cause[] = refusal ? [{ reason: 'ProviderRefused', ...refusal }] : [];
  const contested = (what: string, fix: string): Cause => ({
    reason: 'BlockContested',
    message: `${nameOf(record)} is a block of pool ${pool}, but at ${record.provider} ${what}.`,
    fix,
  });

  const hasMoved = cidr && !isDeepStrictEqual(cidr, record.cidr);
  const change = flaw ?? (hasMoved && `it has become ${formatRange(cidr)}`);
  if (change) causes.push(contested(change, 'Correct it there, before one address is used twice.'));

  const names = intruders.filter((each) => !describesServices(observation, each)).map(({ name }) => name);
  if (names.length > 0) {
    const some = names.slice(0, MOST_NAMED).join(', ') + (names.length > MOST_NAMED ? ' and more' : '');
    const fix = `Services may be given those addresses. Delete the record, or move its host, or add this block to the pool's retire.`;
    causes.push(contested(`somebody else has recorded ${some} in it`, fix));
  }
  return causes;
}

/** A record that was made while Services held all of its addresses only documents them. */
function describesServices(observation: Observation, { range, since }: Intruder): boolean {
  const held = heldSince(observation);
  for (let address = range.first; address <= range.last; address++) {
    if ((held.get(address) ?? Infinity) > since) return false;
  }
  return true;
}

const heldSince = perObject(({ services }: Observation) => {
  const times = new Map<Address, number>();
  for (const service of services) {
    for (const address of service.held) times.set(address, Math.min(service.heldSince, times.get(address) ?? Infinity));
  }
  return times;
});
