// NetBox lets overlapping prefixes in, and its locked allocator can neither skip an address nor take a given one. So a
// block is claimed in three steps: create it marked as unchecked, look for anything that overlaps it, clear the mark.
// Of two overlapping claims, the one committed later finds the other, so they cannot both pass. Both may give way.
import { setTimeout as sleep } from 'node:timers/promises';
import { familyOf } from '../../addresses/address.ts';
import { covers, formatRange, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { messageOf } from '../../core/errors.ts';
import { type Block, type Order, ProviderError } from '../contract.ts';
import { type NetBoxClient, unlessTwin } from './client.ts';
import { blockOf, describeOwner, GIVEN_UP, type Prefix, stateOf, takenIn, UNCHECKED } from './records.ts';

const ATTEMPTS = 6;
const PAUSE_MS = 400;

/** Where blocks may be claimed. */
export interface Ground {
  readonly parents: readonly Range[];
  readonly space: RangeSet;
  readonly vrf?: string;
  readonly tenant?: string;
  /** Ids of prefixes whose DELETE may still be on its way. */
  readonly givenUp: Set<number>;
}

export async function claim(netbox: NetBoxClient, ground: Ground, order: Order): Promise<Block> {
  const [vrf, tenant] = await Promise.all([netbox.idOf('vrf', ground.vrf), netbox.idOf('tenant', ground.tenant)]);
  const fields = { vrf, tenant, description: describeOwner(order.owner), comments: UNCHECKED, status: 'reserved' };
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    // Once aborted, the next call says so.
    await sleep(Math.random() * attempt * PAUSE_MS, undefined, { signal: netbox.signal }).catch(() => undefined);
    const { cidr, parent } = await findRoom(netbox, ground, vrf, order);
    // With `is_pool`, NetBox too counts the first and last address as usable.
    const created = await unlessTwin(netbox.create({ ...fields, prefix: formatRange(cidr), is_pool: true }));
    if (created === undefined) continue;
    const settled = await settle(netbox, ground, created, parent).catch((error: unknown) => {
      throw new ProviderError('unclear', `${formatRange(cidr)} was created but not checked: ${messageOf(error)}`);
    });
    if (settled) return blockOf(settled, vrf);
  }
  throw new ProviderError('unavailable', `NetBox: others took the chosen prefix first, ${ATTEMPTS} times in a row`);
}

/** Finishes a claim that a crash or a lost reply cut short. */
export async function resume(netbox: NetBoxClient, ground: Ground, block: Block): Promise<Block> {
  const [vrf, prefix] = await Promise.all([netbox.idOf('vrf', ground.vrf), netbox.read(block.id)]);
  if (prefix === undefined) return { ...block, state: 'denied' };
  if (stateOf(prefix) !== 'unattached') return blockOf(prefix, vrf);
  const cidr = ground.parents.find((parent) => covers(parent, prefix.prefix));
  const isAllowed = cidr !== undefined && prefix.vrf?.id === vrf && ground.space.covers(prefix.prefix);
  const settled =
    isAllowed && !ground.givenUp.has(prefix.id)
      ? await settle(netbox, ground, prefix, await netbox.parent(cidr, vrf))
      : await giveUp(netbox, ground, prefix);
  return settled ? blockOf(settled, vrf) : { ...block, state: 'denied' };
}

async function findRoom(
  netbox: NetBoxClient,
  ground: Ground,
  vrf: number | undefined,
  { family, size, at, avoid }: Order,
): Promise<{ cidr: Range; parent: Prefix }> {
  const parents = ground.parents.filter((parent) => familyOf(parent.first) === family);
  for (const range of parents.filter((parent) => at === undefined || covers(parent, at))) {
    const parent = await netbox.parent(range, vrf);
    const taken = takenIn(range, await netbox.surroundings(at ?? range, parent));
    const free = new RangeSet(ground.space.inside(at ?? range)).without(taken).without(avoid);
    const cidr = at ? (free.covers(at) ? at : undefined) : free.firstBlock(BigInt(size));
    if (cidr) return { cidr, parent };
  }
  const wanted = at ? `${formatRange(at)} is not free` : `no free IPv${family} block of ${size}`;
  throw new ProviderError('exhausted', `NetBox: ${wanted} in ${parents.map(formatRange).join(', ') || 'any parent'}`);
}

/** The prefix once it has passed, or undefined once it is deleted. */
async function settle(
  netbox: NetBoxClient,
  ground: Ground,
  prefix: Prefix,
  parent: Prefix,
): Promise<Prefix | undefined> {
  const taken = takenIn(parent.prefix, await netbox.surroundings(prefix.prefix, parent), prefix);
  const cleared = { status: 'active', comments: prefix.comments.replace(UNCHECKED, '') };
  const passed = taken.overlaps(prefix.prefix) ? undefined : await unlessTwin(netbox.update(prefix.id, cleared));
  return passed ?? giveUp(netbox, ground, prefix);
}

/**
 * The verdict is saved first, so that a DELETE that is held up cannot hit a prefix that a later check has let pass.
 * NetBox saves nothing on a prefix that has a twin, which leaves only our memory of it.
 */
async function giveUp(netbox: NetBoxClient, { givenUp }: Ground, prefix: Prefix): Promise<Prefix | undefined> {
  const marked = await unlessTwin(netbox.update(prefix.id, { status: GIVEN_UP }));
  if (marked && stateOf(marked) === 'ready') return marked;
  givenUp.add(prefix.id);
  await netbox.delete(prefix.id);
  givenUp.delete(prefix.id);
  return undefined;
}
