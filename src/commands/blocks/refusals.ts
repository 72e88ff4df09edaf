// Why a block must not be released.
import { contains, overlaps, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import type { PlanContext } from '../../plan/context.ts';
import type { Snapshot } from '../../plan/on-request.ts';
import { isManaged } from '../../plan/policies.ts';
import type { Pool } from '../../plan/pool.ts';
import { nameSome } from '../../targets/service.ts';
import type { ListedBlock } from './listed-blocks.ts';

/** Without leader election there is no Lease, and so no telling. */
export type ControllerState = { readonly holder: string } | 'stopped' | 'unknown';

export interface Circumstances {
  /** The cluster whose blocks are meant. */
  readonly cluster: string;
  readonly providers: readonly ProviderState[];
  /** Of the cluster at hand, which need not be that one. */
  readonly snapshot: Snapshot | undefined;
  readonly controller: ControllerState;
}

/** One answer for each item, undefined where it may go. They are judged together, since together they may empty a pool. */
export function refusals(items: readonly ListedBlock[], circumstances: Circumstances): (string | undefined)[] {
  const { snapshot } = circumstances;
  const leaving: Range[] = [];
  // From the end, so that a pool which must keep one block keeps its first.
  const answers = items.toReversed().map((item) => {
    const pool = snapshot && poolOf(snapshot, item);
    const refusal =
      notOurs(item, circumstances) ??
      (snapshot &&
        (useOf(snapshot, item) ?? (pool && stillNeeded(snapshot, pool, item, circumstances.controller, leaving))));
    if (refusal === undefined && item.cidr) leaving.push(item.cidr);
    return refusal;
  });
  return answers.reverse();
}

function poolOf({ context, inventory }: Snapshot, item: ListedBlock): Pool | undefined {
  return item.cluster === context.cluster.id ? inventory.pools.get(item.pool) : undefined;
}

/** Whether a running controller may have it in its pool: by this config, or by its own last word in the ledger. */
export function isInService(snapshot: Snapshot, item: ListedBlock): boolean {
  const isMeantForPool = item.state === 'active' || item.state === 'unattached';
  const wasManaged = snapshot.context.ledger?.some(({ name, leftover }) => name === item.pool && !leftover) ?? false;
  return (
    isMeantForPool &&
    poolOf(snapshot, item) !== undefined &&
    (wasManaged || isManaged(snapshot.context.policies, item.pool))
  );
}

function notOurs(item: ListedBlock, { cluster, providers }: Circumstances): string | undefined {
  const { kind, block, pool } = item;
  if (kind === 'foreign') return 'poolsync did not order it';
  if (kind === 'adopted') return 'it is adopted: only whoever reserved it can hand it back';
  if (item.cluster === '') return 'its tags name no cluster, or two: correct them at the provider';
  if (item.cluster !== cluster) return `it belongs to another cluster: pass --cluster-id ${item.cluster ?? ''}`;
  if (kind === 'carved') return undefined;
  if (block && !isOwnedBy(block, { cluster, pool }) && item.state !== 'gone')
    return "it no longer carries this pool's tags";
  const provider = providerOf(item, providers);
  if (!provider) return `its provider, ${item.source}, is no longer configured: put it back in the config`;
  return provider.listing ? undefined : (provider.outage?.message ?? `provider ${provider.name} has not answered`);
}

/** Who counts on an address of it, if anybody. */
export function useOf(snapshot: Snapshot, item: ListedBlock): string | undefined {
  const { cidr } = item;
  if (!cidr) return undefined;
  const { observation, config, policies } = snapshot.context;
  if (snapshot.context.mentioned.overlaps(cidr)) {
    const users = observation.services.filter(({ mentioned }) => mentioned.some((address) => contains(cidr, address)));
    return `it is in use by ${nameSome(users)}`;
  }
  const keeper = [...policies.managed.filter(({ isRemoved }) => !isRemoved), ...config.pools].find(({ keep }) =>
    keep?.some((each) => contains(cidr, each)),
  );
  if (keeper) return `an address of it is under \`keep\` in pool ${keeper.name}`;
  const [other] = item.state === 'denied' ? poolsListing(snapshot.context, cidr) : [];
  if (other !== undefined)
    return `its addresses stand in pool ${other}, and might go with it: settle it at the provider`;
  const foreign = poolOf(snapshot, item)?.entries.foreign;
  const listing = observation.listings.find(({ range }) => overlaps(range, cidr) && (foreign?.covers(range) ?? true));
  return listing && `it is listed by hand in pool ${listing.pool}: take it out there first`;
}

function stillNeeded(
  snapshot: Snapshot,
  { name, object }: Pool,
  item: ListedBlock,
  controller: ControllerState,
  leaving: readonly Range[],
): string | undefined {
  if (!item.cidr) return undefined;
  if (snapshot.context.policies.disabled.has(name))
    return `pool ${name} is disabled by a mistake, which \`poolsync status\` names`;
  const frozenBy = snapshot.context.model.frozenBy?.(name);
  if (frozenBy) return frozenBy.message;
  if (isInService(snapshot, item) && typeof controller === 'object')
    return `the running controller (${controller.holder}) still publishes it: wait for releaseAfter, remove pool ${name} from its config, or stop it`;
  if (isInService(snapshot, item) && controller === 'unknown' && isManaged(snapshot.context.policies, name))
    return `pool ${name} is managed, and without leader election there is no telling whether the controller runs: stop it, and pass --stopped`;
  const gone = new RangeSet([...leaving, item.cidr]);
  const isEmptied = object.entries.length > 0 && object.entries.every((entry) => gone.covers(entry));
  return isEmptied && !object.ours && !object.mayBeEmptied
    ? `it is the last entry of your ${object.ref.kind} ${name}, which poolsync never empties: add another entry, or delete the pool`
    : undefined;
}

/** The pools in which any of these addresses stand. */
export function poolsListing(context: PlanContext, cidr: Range | undefined): string[] {
  return cidr ? context.listingsNear(cidr).map(({ pool }) => pool) : [];
}
