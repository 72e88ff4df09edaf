// NetBox lets overlapping prefixes in, and its locked allocator can neither skip an address nor take a given one. So a
// block is reserved in three steps: create it marked as unchecked, look for anything that overlaps it, clear the mark.
// If cluster A creates 192.0.2.0/29 while B creates 192.0.2.4/30, whichever NetBox commits later finds the other in its
// check, so they cannot both pass. Both may find each other: then both delete their prefix and try again.
import { setTimeout as sleep } from 'node:timers/promises';
import { familyOf } from '../../addresses/address.ts';
import { covers, formatRange, type Range, sizeOf } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { messageOf } from '../../core/errors.ts';
import { type Block, type Order, ProviderError } from '../contract.ts';
import { type NetBoxClient, SURELY_NOT_A_FULL_PAGE, unlessTwin } from './client.ts';
import type { SiteFields } from './fields.ts';
import { blockOf, describeOwner, isChecked, type Prefix, stateOf, takenIn, UNCHECKED } from './records.ts';

const ATTEMPTS = 6;
const PAUSE_MS = 400;

/** Where blocks may be reserved, and with which fields. */
export interface Scope extends SiteFields {
  readonly parents: readonly Range[];
  readonly space: RangeSet;
  readonly vrf?: string;
  readonly tenant?: string;
  /** Ids of prefixes whose DELETE may still be on its way. */
  readonly givenUp: Set<number>;
}

export const LIFT_CONSTRAINT = "Lift the constraint on the token's view of IP addresses and IP ranges.";

/** The prefix has been deleted again. */
class HiddenRecords extends ProviderError {}

export async function reserve(netbox: NetBoxClient, scope: Scope, order: Order): Promise<Block> {
  const { statuses } = scope;
  const [vrf, own] = await Promise.all([netbox.idOf('vrf', scope.vrf), siteFields(netbox, scope)]);
  const fields = {
    ...own,
    vrf,
    description: describeOwner(order.owner),
    comments: UNCHECKED,
    status: statuses.reserved,
  };
  for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
    // Once aborted, the next call says so.
    await sleep(Math.random() * attempt * PAUSE_MS, undefined, { signal: netbox.signal }).catch(() => undefined);
    const { cidr, parent } = await findRoom(netbox, scope, vrf, order);
    // With `is_pool`, NetBox too counts the first and last address as usable.
    const created = await unlessTwin(netbox.create({ ...fields, prefix: formatRange(cidr), is_pool: true }));
    if (created === undefined) continue;
    const settled = await settle(netbox, scope, created, parent).catch((error: unknown) => {
      if (error instanceof HiddenRecords) throw error;
      throw new ProviderError('unclear', `${formatRange(cidr)} was created but not checked: ${messageOf(error)}`);
    });
    if (settled) return blockOf(settled, vrf, statuses.deprecated);
  }
  throw new ProviderError('unavailable', `NetBox: others took the chosen prefix first, ${ATTEMPTS} times in a row`);
}

/** Rejects if NetBox has no object of a configured name. */
export async function siteFields(netbox: NetBoxClient, { tenant, role, scope, customFields }: Scope): Promise<object> {
  return {
    tenant: await netbox.idOf('tenant', tenant),
    role: await netbox.idOf('role', role),
    ...(scope && {
      scope_type: `dcim.${scope.type.replace('-', '')}`,
      scope_id: await netbox.idOf(scope.type, scope.name),
    }),
    custom_fields: customFields,
  };
}

/** Finishes a reservation that a crash or a lost reply cut short. */
export async function resume(netbox: NetBoxClient, scope: Scope, block: Block): Promise<Block> {
  const [vrf, prefix] = await Promise.all([netbox.idOf('vrf', scope.vrf), netbox.read(block.id)]);
  if (prefix === undefined) return { ...block, state: 'denied' };
  const { deprecated } = scope.statuses;
  if (stateOf(prefix, deprecated) !== 'unattached') return blockOf(prefix, vrf, deprecated);
  const cidr = scope.parents.find((parent) => covers(parent, prefix.prefix));
  const isAllowed = cidr !== undefined && prefix.vrf?.id === vrf && scope.space.covers(prefix.prefix);
  const settled =
    isAllowed && !scope.givenUp.has(prefix.id)
      ? await settle(netbox, scope, prefix, await netbox.parent(cidr, vrf))
      : await giveUp(netbox, scope, prefix);
  return settled ? blockOf(settled, vrf, deprecated) : { ...block, state: 'denied' };
}

async function findRoom(
  netbox: NetBoxClient,
  scope: Scope,
  vrf: number | undefined,
  { family, size, at, avoid }: Order,
): Promise<{ cidr: Range; parent: Prefix }> {
  const parents = scope.parents.filter((parent) => familyOf(parent.first) === family);
  for (const range of parents.filter((parent) => at === undefined || covers(parent, at))) {
    const parent = await netbox.parent(range, vrf);
    const taken = takenIn(range, await netbox.surroundings(at ?? range, parent));
    const unseen = new RangeSet([range]).without(await netbox.freeOfPrefixes(parent));
    const free = new RangeSet(scope.space.inside(at ?? range)).without(taken).without(unseen).without(avoid);
    const cidr = at ? (free.covers(at) ? at : undefined) : free.firstBlock(BigInt(size));
    if (cidr) return { cidr, parent };
  }
  const wanted = at ? `${formatRange(at)} is not free` : `no free IPv${family} block of ${size}`;
  throw new ProviderError('exhausted', `NetBox: ${wanted} in ${parents.map(formatRange).join(', ') || 'any parent'}`);
}

/** The prefix once it has passed, or undefined once it is deleted. */
async function settle(netbox: NetBoxClient, scope: Scope, prefix: Prefix, parent: Prefix): Promise<Prefix | undefined> {
  const isAllFree = await isOfferedWhole(netbox, prefix, parent);
  const taken = takenIn(parent.prefix, await netbox.surroundings(prefix.prefix, parent), prefix);
  if (!isAllFree && !taken.overlaps(prefix.prefix)) {
    const passedMeanwhile = await giveUp(netbox, scope, prefix);
    if (passedMeanwhile) return passedMeanwhile;
    const problem = `${formatRange(prefix.prefix)} holds records that the token may not view`;
    throw new HiddenRecords('refused', `NetBox: ${problem}. ${LIFT_CONSTRAINT}`);
  }
  const cleared = { status: scope.statuses.active, comments: prefix.comments.replace(UNCHECKED, '') };
  const passed = taken.overlaps(prefix.prefix) ? undefined : await unlessTwin(netbox.update(prefix.id, cleared));
  return passed ?? giveUp(netbox, scope, prefix);
}

/** As far as one page tells. No reply says how large a page is, but it is at least what the parent's free addresses fill. */
async function isOfferedWhole(netbox: NetBoxClient, prefix: Prefix, parent: Prefix): Promise<boolean> {
  const free = await netbox.freeAddresses(prefix);
  if (free.some((address, index) => address !== prefix.prefix.first + BigInt(index))) return false;
  if (BigInt(free.length) === sizeOf(prefix.prefix)) return true;
  return free.length > SURELY_NOT_A_FULL_PAGE && free.length >= (await netbox.freeAddresses(parent)).length;
}

/**
 * Marks the prefix as given up, then deletes it. Without the mark, a DELETE of 192.0.2.4/30 could be delayed, a later
 * check could let that prefix pass, and the DELETE would then remove a block that is in use.
 * NetBox refuses to update a prefix that has a duplicate, so `givenUp` also remembers it in this process.
 */
async function giveUp(netbox: NetBoxClient, { givenUp, statuses }: Scope, prefix: Prefix): Promise<Prefix | undefined> {
  const marked = await unlessTwin(netbox.update(prefix.id, { status: statuses.deprecated }));
  if (marked && isChecked(marked)) return marked;
  givenUp.add(prefix.id);
  await netbox.delete('prefix', prefix.id);
  givenUp.delete(prefix.id);
  return undefined;
}
