// What the planner is told about a provider, and what it may ask of one.
import type { Block, Order, Owner, Provider } from './contract.ts';
import type { Cause } from '../core/condition.ts';

/** Where a block or an order came from. */
export interface Origin {
  /** The provider's name in the config. */
  readonly provider: string;
  /** The provider's account, which outlives a change of that name. */
  readonly source: string;
}

export interface ObservedBlock {
  /** Undefined when it is confirmed gone. */
  readonly block: Block | undefined;
  readonly at: number;
  /** Whether a read of this very block said so. Listings may lag. */
  readonly direct: boolean;
  /** Whether it has been read since `ledgerLoadedAt`, or listed too long after that for the list to lag behind it. */
  readonly isCertain: boolean;
  /** What the last listing had under this id: one block or none, unless the provider repeats an id. */
  readonly listed?: readonly Block[];
  /** When a read first found it gone, unless one has found it since. */
  readonly goneAt?: number;
  /** The cluster that its tags named, if this process saw them change. */
  readonly formerCluster?: string;
}

/** A call that failed, or the pause between two steps of a release, which has the reason `Detaching`. */
export interface Backoff extends Cause {
  /** No new try before this time. */
  readonly until: number;
}

export interface FailedOrder {
  readonly at: number;
  readonly isUnclear: boolean;
  /** The block that a plug-in answered with, and that does not have the owner that was sent. */
  readonly stray?: Block;
  /** The id of the block that it answered with, if that could not be checked. */
  readonly answer?: string;
}

export interface ProviderState {
  readonly name: string;
  readonly provider: Provider;
  /** The last complete listing: when it began, and which sets of adoptTags it covered. */
  readonly listing?: { readonly at: number; readonly adoptTags: readonly (readonly string[])[] };
  readonly isResyncDue: boolean;
  /** When this process began, or last found a ledger that somebody else had written. */
  readonly ledgerLoadedAt: number;
  /** By block id. */
  readonly observed: ReadonlyMap<string, ObservedBlock>;
  /** The subjects of calls under way. */
  readonly busy: ReadonlySet<string>;
  /** By order id: orders that this process sent and that brought no block of ours. */
  readonly failedOrders: ReadonlyMap<string, FailedOrder>;
  /** Stops all calls, until a listing succeeds again. */
  readonly outage?: Backoff;
  /** By block id or by an order's `need`. */
  readonly backoffs: ReadonlyMap<string, Backoff>;
  /** By `need`: why the last order failed, until one succeeds. */
  readonly refusals?: ReadonlyMap<string, Backoff>;
  /** By block id: when this process first tried to attach a block that it has not seen attached since. */
  readonly attachingSince: ReadonlyMap<string, number>;
  /** By `need`: the largest block worth asking for, after a larger one was not to be had. */
  readonly ceilings: ReadonlyMap<string, number>;
}

export const LISTING = 'listing';

/** `subject` is LISTING, an order's id or a block's id. */
export type ProviderCall = { readonly provider: string; readonly subject: string } & (
  | { readonly type: 'list'; readonly adoptTags: readonly (readonly string[])[] }
  | { readonly type: 'read' }
  | { readonly type: 'attach'; readonly block: Block }
  /** `cidr` is what was found to be unused. */
  | { readonly type: 'release'; readonly owner: Pick<Owner, 'cluster' | 'pool'>; readonly cidr?: Block['cidr'] }
  | {
      readonly type: 'retag';
      readonly owner: Pick<Owner, 'cluster' | 'pool'>;
      readonly to: Pick<Owner, 'cluster' | 'pool'>;
    }
  | {
      readonly type: 'order';
      readonly order: Order;
      /** Orders for the same thing back off together. */
      readonly need: string;
      /** Whether half the size would still do. */
      readonly canShrink: boolean;
    }
);

export function isRead({ type }: ProviderCall): boolean {
  return type === 'list' || type === 'read';
}

/** The state of a provider that has not been asked anything. */
export function initialState(name: string, provider: Provider): ProviderState {
  return {
    name,
    provider,
    isResyncDue: false,
    ledgerLoadedAt: -Infinity,
    observed: new Map(),
    busy: new Set(),
    failedOrders: new Map(),
    backoffs: new Map(),
    attachingSince: new Map(),
    ceilings: new Map(),
  };
}

export function originOf({ name, provider }: ProviderState): Origin {
  return { provider: name, source: provider.source };
}

/** The provider through which a block can be reached, even if it has been renamed. */
export function providerOf<T extends Pick<ProviderState, 'name' | 'provider'>>(
  origin: Origin,
  providers: readonly T[],
): T | undefined {
  const sameAccount = providers.filter(
    ({ name, provider }) => provider.source === origin.source && (!provider.isSourceShared || name === origin.provider),
  );
  // A plug-in that has not answered yet may turn out to be it. Having no listing, it is asked to change nothing.
  const candidates =
    sameAccount.length > 0
      ? sameAccount
      : providers.filter(({ provider }) => provider.isProvisional && origin.source.startsWith(provider.source));
  return candidates.find(({ name }) => name === origin.provider) ?? candidates[0];
}

export function isOwnedBy(block: Block, owner: Pick<Owner, 'cluster' | 'pool'>): boolean {
  return block.owner?.cluster === owner.cluster && block.owner.pool === owner.pool;
}

export function hasListed({ listing }: ProviderState, adoptTags: readonly string[]): boolean {
  if (!listing) return false;
  return adoptTags.length === 0 || listing.adoptTags.some((tags) => tags.every((tag) => adoptTags.includes(tag)));
}

export function isAdoptable(block: Block, adoptTags: readonly string[]): boolean {
  return !block.owner && adoptTags.length > 0 && adoptTags.every((tag) => block.tags.includes(tag));
}

/** The pools that this cluster's tags name. */
export function taggedPools(providers: readonly ProviderState[], cluster: string): string[] {
  return providers.flatMap(({ observed }) =>
    [...observed.values()].flatMap(({ block }) => (block?.owner?.cluster === cluster ? [block.owner.pool] : [])),
  );
}
