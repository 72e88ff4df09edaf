// One list of blocks, from the providers' tags and the ledger, and the ways to pick from it.
import { compareAddresses } from '../../addresses/address.ts';
import { covers, parseRange, type Range, sizeOf } from '../../addresses/range.ts';
import { UsageError } from '../../core/errors.ts';
import { type Origin, type ProviderState, providerOf } from '../../providers/state.ts';
import type { BlockState } from '../../ledger/lifecycle.ts';
import type { BlockRecord } from '../../ledger/types.ts';
import { stateOf } from '../../ledger/records.ts';
import type { Block } from '../../providers/contract.ts';
import { clusterIn } from '../../providers/order-id.ts';
import { keyOf, type Snapshot } from '../../plan/on-request.ts';

export interface ListedBlock extends Origin {
  readonly id: string;
  readonly cidr: Range | undefined;
  /** `foreign` has no tags of poolsync's, and is not adopted. */
  readonly kind: BlockRecord['kind'] | 'foreign';
  readonly state: BlockState;
  readonly cluster: string | undefined;
  readonly pool: string;
  /** As its provider shows it. */
  readonly block: Block | undefined;
}

/** Without `snapshot`, it goes by the providers alone. */
export function listBlocks(providers: readonly ProviderState[], snapshot?: Snapshot): ListedBlock[] {
  const items = new Map<string, ListedBlock>();
  for (const { name, provider, observed } of providers.toReversed()) {
    for (const { block } of observed.values()) {
      if (!block) continue;
      const { id, cidr, owner } = block;
      const kind = owner ? 'ordered' : 'foreign';
      const place = { provider: name, source: provider.source, cluster: owner?.cluster, pool: owner?.pool ?? '' };
      items.set(keyOf({ id, ...place }), { id, cidr, kind, state: stateOf(block), ...place, block });
    }
  }
  const cluster = snapshot?.context.cluster.id;
  for (const [pool, { record: stored }] of snapshot?.inventory.pools ?? []) {
    // Where a plug-in has given two blocks one id, the one in use stands for both.
    for (const record of stored.blocks.toSorted((a, b) => a.usable.length - b.usable.length)) {
      const { id, kind, state, source } = record;
      const block = items.get(keyOf(record))?.block;
      const provider = providerOf(record, providers)?.name ?? record.provider;
      const cidr = record.cidr ?? block?.cidr;
      items.set(keyOf(record), { id, cidr, kind, state, provider, source, cluster, pool, block });
    }
  }
  return [...items.values()].sort(
    (a, b) =>
      (a.cluster ?? '').localeCompare(b.cluster ?? '') ||
      a.pool.localeCompare(b.pool) ||
      compareAddresses(a.cidr?.first ?? 0n, b.cidr?.first ?? 0n),
  );
}

/** A lost cluster's id alone will do if all its blocks are one install's, though that install had another namespace. */
export function ownerNamed(items: readonly ListedBlock[], typed: string): string {
  const [only, second] = new Set(
    items.flatMap(({ cluster }) => (cluster && clusterIn(cluster) === typed ? cluster : [])),
  );
  return only === undefined || second !== undefined ? typed : only;
}

/** By its id or its exact addresses. Where several match, the cluster's own is meant. Throws a UsageError. */
export function findBlock(items: readonly ListedBlock[], typed: string, cluster: string): ListedBlock {
  const name = typed.trim();
  const range = parseRange(name);
  const holding = items.filter(({ cidr }) => range && cidr && covers(cidr, range));
  const matches = [
    ...items.filter(({ id }) => id.toLowerCase() === name.toLowerCase()),
    ...holding.filter(({ cidr }) => range && cidr && sizeOf(cidr) === sizeOf(range)),
  ];
  const own = matches.filter((item) => item.cluster === cluster);
  const [found, other] = new Set(own.length > 0 ? own : matches);
  if (found && !other) return found;
  const problem = found
    ? 'names several blocks: give the CIDR instead of the id, or the id instead of the CIDR'
    : holding.length > 0
      ? 'is only part of a block, and blocks are released whole: give its CIDR'
      : 'is no known block: give an id or a CIDR';
  throw new UsageError(`${JSON.stringify(name)} ${problem}, as \`poolsync blocks list\` shows it`);
}
