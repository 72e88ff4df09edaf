// What people are told about blocks that are not as they should be, and which of those stop a pool's orders.
import type { Address } from '../../addresses/address.ts';
import { formatRange } from '../../addresses/range.ts';
import { perObject } from '../../core/collections.ts';
import { type Cause, causeOf } from '../../core/condition.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import { type BlockFields, type BlockRecord, type Ledger, nameOf } from '../../ledger/types.ts';
import type { Block, Intruder } from '../../providers/contract.ts';
import { isAdoptable, isOwnedBy, providerOf } from '../../providers/state.ts';
import type { Observation } from '../../targets/contract.ts';
import type { PlanContext } from '../context.ts';
import { misfitOf } from '../fit.ts';
import { ownerOf, type TrackedPool } from '../pool.ts';

const MOST_NAMED = 3;

/** Why a block in the ledger is not in use, if that needs a person. */
export function problemOf(context: PlanContext, pool: string, block: BlockRecord): Cause | undefined {
  if (isIn(block, 'gone')) return lossOf(context, pool, block);
  if (isIn(block, 'pending')) {
    return causeOf(
      'AwaitingApproval',
      `Reservation ${block.id} for pool ${pool} is pending approval at ${block.provider}. Nothing more is ordered there until it is decided.`,
    );
  }
  if (!isIn(block, 'denied')) return undefined;
  if (block.rejected !== undefined) return rejection(pool, block, block.rejected);
  return {
    reason: 'OrderDenied',
    message: `Reservation ${block.id} for pool ${pool} was denied by ${block.provider}.`,
    fix: `To try again, settle it with the provider and run: poolsync blocks release ${block.id}`,
  };
}

/** An order that the pool's provider has not filled properly. Another would fare no better. */
export function unsettledOrder(context: PlanContext, pool: TrackedPool): Cause | undefined {
  const block = pool.record.blocks.find(
    (each) => isIn(each, 'pending', 'denied') && misfitOf(pool, each) === undefined,
  );
  return pool.stoppedBy ?? (block && problemOf(context, pool.name, block));
}

/** A block without our owner is not found again once its record is lost, so a plug-in that drops one gets no more orders. */
export function droppedOwner(context: PlanContext, { provider }: TrackedPool, ledger: Ledger): Cause | undefined {
  if (!provider.provider.isPlugIn) return undefined;
  for (const { name, blocks } of ledger) {
    const block = blocks.find((each) => each.dispute === 'owner' && providerOf(each, [provider]));
    if (block) return lossOf(context, name, block);
  }
  return undefined;
}

function lossOf({ providers, config, now, decide }: PlanContext, pool: string, block: BlockRecord): Cause | undefined {
  const { id, cidr, provider, dispute } = block;
  const subject = `Block ${id}${cidr && formatRange(cidr) !== id ? ` (${formatRange(cidr)})` : ''} of pool ${pool}`;
  const state = providerOf(block, providers);
  const moveHolders = 'Its free addresses leave the pool; move the Services that still hold one.';
  switch (dispute) {
    case undefined:
      return {
        reason: 'BlockLost',
        message: `${nameOf(block)} of pool ${pool} is gone at ${provider}, or has lost its tags there.`,
        fix: moveHolders,
      };
    case 'addresses': {
      const { cidr: present } = state?.observed.get(id)?.block ?? {};
      return {
        reason: 'BlockContested',
        message: `${subject} has become ${present ? formatRange(present) : 'other addresses'} at ${provider}, so only the Services that hold one of the old addresses keep it.`,
        fix: 'Change it back there, or move those Services.',
      };
    }
    case 'owner':
      return {
        reason: state?.provider.isPlugIn ? 'BlockRejected' : 'BlockLost',
        message: `${subject} does not have the owner that was sent to ${provider}. It is not used, and counts against maxAddresses.${state?.provider.isPlugIn ? ' Nothing more is ordered from that plug-in.' : ''}`,
        fix: `Correct its owner or delete it there. To keep it for another use, run: poolsync blocks release ${id}`,
      };
    case 'listing':
      // One that was in no pool is most likely a released block in a listing that lags.
      decide.requeue(block.since + config.orderWindow);
      if (block.usable.length === 0 && now < block.since + config.orderWindow) return undefined;
      return {
        reason: 'BlockLost',
        message: `${subject} reads as gone at ${provider}, which still lists it. It is not used, and counts against maxAddresses while it is listed.`,
        fix: `${moveHolders} If it stays listed, delete it there, or mend the plug-in with the help of \`poolsync provider check\`.`,
      };
  }
}

export function rejection(
  pool: string,
  { id, provider, kind }: Pick<BlockFields, 'id' | 'provider' | 'kind'>,
  why: string,
): Cause {
  const release = kind === 'adopted' ? '.' : `, or run: poolsync blocks release ${id}`;
  return {
    reason: 'BlockRejected',
    message: `Block ${id} from ${provider} is not used in pool ${pool}, because ${why}.`,
    fix: `Mend the plug-in, with the help of \`poolsync provider check\`. Then correct the block there${release}`,
  };
}

/** For a block in use whose addresses the provider shows as somebody else's too. It stays, or Services would move. */
export function contests({ observation }: PlanContext, pool: TrackedPool, record: BlockRecord, block: Block): Cause[] {
  const { flaw, intruders = [], refusal } = block;
  const causes: Cause[] = refusal ? [{ reason: 'ProviderRefused', ...refusal }] : [];
  const contested = (what: string, fix: string): Cause => ({
    reason: 'BlockContested',
    message: `${nameOf(record)} is a block of pool ${pool.name}, but at ${record.provider} ${what}.`,
    fix,
  });
  if (flaw !== undefined) causes.push(contested(flaw, 'Correct it there, before one address is used twice.'));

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

/** A block that may be the pool's, and that cannot be read. Until it can, the pool does not know what it holds. */
export function unreadableBlock(context: PlanContext, pool: TrackedPool): Cause | undefined {
  if (pool.synced) return undefined;
  for (const { backoffs, observed } of context.providers) {
    for (const [id, { message }] of backoffs) {
      const block = observed.get(id)?.block;
      if (!block || pool.record.blocks.some((each) => each.id === id)) continue;
      if (!isOwnedBy(block, ownerOf(context, pool)) && !isAdoptable(block, pool.policy.adoptTags)) continue;
      return {
        reason: 'BlockUnreadable',
        message: `Block ${id} carries the tags of pool ${pool.name} and cannot be read, so that pool orders nothing. ${message}`,
        fix: "Let poolsync's key read that block, or take the tags off it at the provider.",
      };
    }
  }
  return undefined;
}
