// Whether a block still fits its pool's settings.
import { overlaps, type Range } from '../addresses/range.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { cached, perObject } from '../core/collections.ts';
import type { BlockRecord } from '../ledger/types.ts';
import { providerOf } from '../providers/state.ts';
import type { PoolPolicy } from '../targets/contract.ts';
import type { Policies } from './policies.ts';
import type { TrackedPool } from './pool.ts';

/** Any address of a block names the whole of it. */
export function isRetired({ retire }: PoolPolicy, { cidr }: { readonly cidr?: Range }): boolean {
  if (typeof retire === 'boolean') return retire;
  return cidr !== undefined && retire.some((range) => overlaps(range, cidr));
}

/** Whether an edit of the pool's adoptTags has left out a block that it had adopted. */
export function isUnadopted({ adoptTags }: PoolPolicy, { kind, adoptedBy = adoptTags }: BlockRecord): boolean {
  return kind === 'adopted' && (adoptTags.length === 0 || !adoptTags.every((tag) => adoptedBy.includes(tag)));
}

/** The ranges that `retire` lists. */
export function retiredRanges({ retire }: PoolPolicy): readonly Range[] {
  return typeof retire === 'boolean' ? [] : retire;
}

/** The ranges that any pool of this provider has retired. None of them gets those again. */
export const retiredAt = perObject(({ managed }: Policies) =>
  cached(
    (provider: string) =>
      new RangeSet(managed.flatMap((each) => (each.provider === provider ? retiredRanges(each) : []))),
  ),
);

/** Why the pool's present settings would not yield this block. */
export function misfitOf({ provider: state }: TrackedPool, block: BlockRecord): string | undefined {
  const { name, provider, observed } = state;
  if (!providerOf(block, [state])) return `the pool now orders from ${name}`;
  if (provider.bounds && block.cidr && !provider.offer.space.overlaps(block.cidr))
    return `it is outside the ranges of ${name}`;
  return observed.get(block.id)?.block?.local === false ? `it is not where ${name} now orders` : undefined;
}

/** Adopted blocks, and those of a pool that never releases, drain only by `retire`. */
export function mayDrainByItself({ policy }: TrackedPool, block: BlockRecord): boolean {
  return block.kind !== 'adopted' && policy.releaseAfter !== Infinity;
}

export interface OffLimits {
  readonly excluded: readonly Range[];
  /** By a range that has shrunk. A block that lies wholly outside the ranges drains as a block instead. */
  readonly cutOff: readonly Range[];
}

/** The addresses of a block that leave the pool alone, while the rest of it stays. */
export function offLimitsIn({ provider: state }: TrackedPool, block: BlockRecord): OffLimits {
  const { bounds, offer } = state.provider;
  const { cidr, usable } = block;
  if (!bounds || !cidr || offer.space.covers(cidr) || !providerOf(block, [state])) return { excluded: [], cutOff: [] };
  return {
    excluded: usable.flatMap((range) => bounds.exclude.inside(range)),
    cutOff: offer.space.overlaps(cidr) ? usable.flatMap((range) => bounds.ranges.outside(range)) : [],
  };
}
