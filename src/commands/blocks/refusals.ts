// Why a block must not be released.
import { contains, overlaps, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { type PoolDraft } from '../../plan/draft.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import { Holdings } from '../../plan/holdings.ts';
import { isManaged } from '../../plan/policies.ts';
import { nameSome } from '../../targets/service.ts';
import { type Books } from './books.ts';
import type { Item } from './inventory.ts';

/** Without leader election there is no Lease, and so no telling. */
export type ControllerState = { readonly holder: string } | 'stopped' | 'unknown';

export interface Circumstances {
  /** The cluster whose blocks are meant. */
  readonly cluster: string;
  readonly providers: readonly ProviderState[];
  /** Of the cluster at hand, which need not be that one. */
  readonly books: Books | undefined;
  readonly controller: ControllerState;
}

/** One answer for each item, undefined where it may go. They are judged together, since together they may empty a pool. */
export function refusals(items: readonly Item[], circumstances: Circumstances): (string | undefined)[] {
  const { books } = circumstances;
  const leaving: Range[] = [];
  // From the end, so that a pool which must keep one block keeps its first.
  const answers = items.toReversed().map((item) => {
    const pool = books && poolOf(books, item);
    const refusal =
      notOurs(item, circumstances) ??
      (books && (useOf(books, item) ?? (pool && stillNeeded(books, pool, item, circumstances.controller, leaving))));
    if (refusal === undefined && item.cidr) leaving.push(item.cidr);
    return refusal;
  });
  return answers.reverse();
}

export function poolOf({ draft, pools }: Books, item: Item): PoolDraft | undefined {
  return item.cluster === draft.input.cluster.id ? pools.find(({ name }) => name === item.pool) : undefined;
}

/** Whether a running controller may have it in its pool: by this config, or by its own last word in the ledger. */
export function isInService(books: Books, item: Item): boolean {
  const isMeantForPool = item.state === 'active' || item.state === 'unattached';
  const wasManaged = books.draft.input.ledger?.some(({ name, leftover }) => name === item.pool && !leftover) ?? false;
  return isMeantForPool && poolOf(books, item) !== undefined && (wasManaged || isManaged(books.policies, item.pool));
}

function notOurs(item: Item, { cluster, providers }: Circumstances): string | undefined {
  const { kind, block, pool } = item;
  if (kind === 'foreign') return 'poolsync did not order it';
  if (kind === 'adopted') return 'it is adopted: only whoever reserved it can hand it back';
  if (item.cluster === '') return 'its tags name no cluster, or two: correct them at the provider';
  if (item.cluster !== cluster) return `it belongs to another cluster: pass --cluster-id ${item.cluster ?? ''}`;
  if (kind === 'carved') return undefined;
  if (block && !isOwnedBy(block, { cluster, pool })) return "it no longer carries this pool's tags";
  const facts = providerOf(item, providers);
  if (!facts) return `its provider, ${item.source}, is no longer configured: put it back in the config`;
  return facts.listing ? undefined : (facts.outage?.message ?? `provider ${facts.name} has not answered`);
}

/** Who counts on an address of it, if anybody. */
export function useOf(books: Books, item: Item): string | undefined {
  const { cidr } = item;
  if (!cidr) return undefined;
  const { draft, policies } = books;
  const { observation, config } = draft.input;
  if (draft.mentioned.overlaps(cidr)) {
    const users = observation.services.filter(({ mentioned }) => mentioned.some((address) => contains(cidr, address)));
    return `it is in use by ${nameSome(users)}`;
  }
  const keeper = [...policies.managed, ...config.pools].find(({ keep }) => keep?.some((each) => contains(cidr, each)));
  if (keeper) return `an address of it is under \`keep\` in pool ${keeper.name}`;
  const pool = poolOf(books, item);
  const foreign = pool && new Holdings(draft, pool).foreign;
  const listing = observation.listings.find(({ range }) => overlaps(range, cidr) && (foreign?.covers(range) ?? true));
  return listing && `it is listed by hand in pool ${listing.pool}: take it out there first`;
}

function stillNeeded(
  books: Books,
  { name, object }: PoolDraft,
  item: Item,
  controller: ControllerState,
  leaving: readonly Range[],
): string | undefined {
  if (!item.cidr) return undefined;
  if (books.policies.disabled.has(name))
    return `pool ${name} is disabled by a mistake, which \`poolsync status\` names`;
  if (books.draft.model.frozenBy) return books.draft.model.frozenBy.message;
  if (isInService(books, item) && typeof controller === 'object')
    return `the running controller (${controller.holder}) still publishes it: wait for releaseAfter, remove pool ${name} from its config, or stop it`;
  if (isInService(books, item) && controller === 'unknown' && isManaged(books.policies, name))
    return `pool ${name} is managed, and without leader election there is no telling whether the controller runs: stop it, and pass --stopped`;
  const gone = new RangeSet([...leaving, item.cidr]);
  const isEmptied = object.entries.length > 0 && object.entries.every((entry) => gone.covers(entry));
  return isEmptied && !object.ours && !object.mayBeEmptied
    ? `it is the last entry of your ${object.ref.kind} ${name}, which poolsync never empties: add another entry, or delete the pool`
    : undefined;
}
