// What a provider supplies. It grants and takes back blocks of addresses, and knows nothing of Services.
import type * as z from 'zod';
import type { Family } from '../addresses/address.ts';
import type { Range } from '../addresses/range.ts';
import type { RangeSet } from '../addresses/range-set.ts';
import type { Offer } from '../core/offer.ts';

export type { Offer };

/** The tags on a block that poolsync ordered. */
export interface Owner {
  /** The UID of the kube-system Namespace. */
  readonly cluster: string;
  /** Lower-case letters, digits, `-` and `.`; at most 100 characters. */
  readonly pool: string;
  /** Lower-case letters and digits; at most 20. Finds the block again when the reply to its order is lost. */
  readonly order: string;
}

export interface Block {
  readonly id: string;
  /**
   * `pending`: waits for a person's approval, which may end in `denied`.
   * `unattached`: granted, but carries no traffic until `attach` has brought it to `ready`.
   */
  readonly state: 'pending' | 'denied' | 'unattached' | 'ready';
  /** What is billed. Missing until the provider has chosen the addresses. */
  readonly cidr?: Range;
  /** What a load balancer may hand out once the block is ready. */
  readonly usable: readonly Range[];
  /** Present on every block tagged `usage=poolsync`, with empty text for a tag that is missing. */
  readonly owner?: Owner;
  /** As `adoptTags` names them. */
  readonly tags: readonly string[];
  /** Whether it works where this provider is set to order: the same metro, location or VRF. */
  readonly local: boolean;
  /** Why a plug-in's block is unfit for any pool. It completes "The block is not used, because ...". */
  readonly flaw?: string;
  /** With a Router: the server that gets its traffic, if any. */
  readonly server?: string;
  /** Stands for the token that it was seen with, where only the token tells accounts apart. The ledger keeps it. */
  readonly tokenHash?: string;
  /** What others have recorded inside a block that poolsync ordered. */
  readonly intruders?: readonly Intruder[];
  /** It is ready, but `attach` has something to add that traffic does not depend on. Never set on what `attach` returns. */
  readonly needsAttach?: true;
  /** Why the provider last refused that addition. */
  readonly refusal?: ProviderWarning;
}

/** A block that the ledger holds. */
export type RecordedBlock = Pick<Block, 'id' | 'tokenHash'>;

export interface Intruder {
  /** Such as "IP address 192.0.2.5 (id 7)". */
  readonly name: string;
  readonly range: Range;
  /** When it was recorded, in Unix milliseconds. */
  readonly since: number;
}

/** What a provider's pools may do. One that may order may release too. */
export type Writes = 'order' | 'release';

export interface Order {
  readonly owner: Owner;
  readonly family: Family;
  /** Addresses billed: a power of two within the offer. */
  readonly size: number;
  /** This very block and no other. Only ever within the offer's `space`. */
  readonly at?: Range;
  /** In use in the cluster. A provider that lets the caller choose stays clear of these. */
  readonly avoid: RangeSet;
}

/** Something that `doctor` should tell the user. */
export interface ProviderWarning {
  readonly message: string;
  readonly fix: string;
}

export interface MissingRight extends ProviderWarning {
  /** Blocks can be ordered and released without it. */
  readonly isOptional?: boolean;
}

/** Every method rejects with a ProviderError only, and sends nothing more once `signal` is aborted. */
export interface ProviderApi {
  /** Throws a UsageError if a credential is missing. Sends nothing. */
  requireCredentials(): void;
  /** For a provider whose settings do not tell its account and offer. It is asked before every listing. */
  describe?(signal: AbortSignal): Promise<Pick<Provider, 'source' | 'offer'>>;
  /** Is given a way to read this account's blocks in the ledger, by which it can tell another account's credential. */
  expect?(recorded: () => readonly RecordedBlock[]): void;
  /**
   * Every block tagged `usage=poolsync`, of any cluster, and every block with all the tags of one of `adoptTags`.
   * It may hold others too. Never a partial list.
   */
  list(adoptTags: readonly (readonly string[])[], signal: AbortSignal): Promise<Block[]>;
  /** A direct read. Undefined only when the provider confirms that the block does not exist. */
  get(id: string, signal: AbortSignal): Promise<Block | undefined>;
  /** Writes the owner in the request that creates the block, and never repeats that request. */
  order(order: Order, signal: AbortSignal): Promise<Block>;
  /** One repeatable step from `unattached` towards `ready`. Does not wait. Undefined leaves the outcome to a read. */
  attach?(block: Block, signal: AbortSignal): Promise<Block | undefined>;
  /** Repeatable; a block that is already gone counts as released. After `detaching`, call again later. */
  release(block: Block, signal: AbortSignal): Promise<'released' | 'detaching'>;
  /** Replaces the owner and keeps all other tags. */
  retag(block: Block, owner: Owner, signal: AbortSignal): Promise<void>;
  /** What the credential lacks for `writes`. Changes nothing. */
  missingRights?(writes: Writes, signal: AbortSignal): Promise<MissingRight[]>;
  /** The provider's own traps, given how many of its addresses Services hold, and the Nodes' names if known. */
  warnings?(addressesInUse: number, signal: AbortSignal, nodes?: readonly string[]): Promise<ProviderWarning[]>;
}

/**
 * For a provider that delivers each address to one server, whatever is announced. Its blocks are single addresses.
 * Methods reject as those of a ProviderApi do.
 */
export interface Router {
  /** The share of the provider's allowance of calls that is left, from 0 to 1. */
  readonly spare: number;
  /** Each node's server, by the node's name. */
  servers(signal: AbortSignal): Promise<ReadonlyMap<string, string>>;
  /** As `list`, however few calls are left. */
  blocks(signal: AbortSignal): Promise<Block[]>;
  /** Repeatable. */
  move(id: string, server: string, signal: AbortSignal): Promise<Moving>;
  /** Those of the actions that have ended, each with its error if it failed. */
  ended(tickets: readonly string[], signal: AbortSignal): Promise<ReadonlyMap<string, ProviderError | undefined>>;
}

export interface Moving {
  /** `blocked`: another action on the address has to end first. */
  readonly outcome: 'accepted' | 'blocked';
  /** The action to wait for. An accepted move without one is done. */
  readonly ticket?: string;
}

export interface Provider {
  /**
   * Names the account in which a block's id has meaning, such as the API's URL and project. It is stored in the
   * ledger, so it holds no credential and stays the same when a metro or parent prefix changes.
   */
  readonly source: string;
  /** Other accounts have the same `source`, so only the provider's name in the config tells them apart. */
  readonly isSourceShared?: boolean;
  readonly offer: Offer;
  /** For a provider whose settings list where its blocks may lie. What a change of them leaves outside drains. */
  readonly bounds?: { readonly ranges: RangeSet; readonly exclude: RangeSet };
  /** True until `describe` has answered. Meanwhile `offer` is a guess, and `source` only the start of the real one. */
  readonly isProvisional?: boolean;
  /** Anybody may have written it, so each block is held against its order before it is used. */
  readonly isPlugIn?: boolean;
  /** The cap for all its pools together, in each family. The config sets it, so an adapter does not. */
  readonly maxAddresses?: number;
  /** Missing only if no credential is sent. The config holds every provider to one rule by it. */
  readonly credential?: CredentialRoute;
  /** Per month. The config sets this too. */
  readonly pricePerAddress?: number;
  /** Missing when there is nobody to ask: blocks are then carved from `offer.space`, and the ledger is their record. */
  readonly api?: ProviderApi;
  /** Present if its addresses are to follow the nodes that announce them. */
  readonly router?: Router;
  /** Chooses the blocks of a provider without an API. */
  carve?(request: CarveRequest): Range[];
}

/** Where a provider's credential comes from, and where it is sent. */
export interface CredentialRoute {
  readonly urls: readonly string[];
  /** The variables that are set and that it is read from, each with the setting that would name a file instead. */
  readonly variables: readonly { readonly variable: string; readonly fileKey: string }[];
}

export interface CarveRequest {
  /** What is free to be carved. */
  readonly space: RangeSet;
  /** How many usable addresses are needed. */
  readonly needed: number;
  /** The sizes of the blocks to carve first. */
  readonly sizes: readonly number[];
  readonly smallest: number;
  readonly mostBlocks: number;
  /** Less than the block's size if the allocator skips an address of it, such as one that ends in .255. */
  usableIn(block: RangeSet): number;
  /** The further blocks that the pool's limits allow for `missing` addresses, beside blocks of the `carved` sizes. */
  sizesFor(missing: number, carved: readonly number[]): number[];
}

export type Environment = Readonly<Record<string, string | undefined>>;

export interface ProviderType<Settings = unknown> {
  readonly type: string;
  /** The provider's section of the config, with its `type` key. */
  readonly settings: z.ZodType<Settings>;
  /** When there is no config file, any of these environment variables defines a provider of this type. */
  readonly impliedBy?: readonly string[];
  /** Needs neither credentials nor the network. Throws a UsageError that names the key and the fix. */
  create(settings: Settings, environment: Environment): Provider;
}

/**
 * - `unavailable`: a passing fault, and nothing was created (no connection, 429, any failed read).
 * - `unclear`: a write that may or may not have happened (time-out, cut or unreadable reply, 5xx).
 * - `credentials`: the key is missing, wrong or too weak.
 * - `exhausted`: no block of that size is left, or the address asked for is taken.
 * - `refused`: any other definite no.
 */
export type Fault = 'unavailable' | 'unclear' | 'credentials' | 'exhausted' | 'refused';

/** The message is one line for the user. It carries no `cause`, because HTTP errors hold the request's headers. */
export class ProviderError extends Error {
  readonly fault: Fault;
  readonly retryAfterMs: number | undefined;

  constructor(fault: Fault, message: string, retryAfterMs?: number) {
    super(message);
    this.fault = fault;
    this.retryAfterMs = retryAfterMs;
  }
}

/** The provider has answered an order with a block, and failed before that block could be checked. */
export class UncheckedBlock extends ProviderError {
  readonly id: string;

  constructor(id: string, cause: string) {
    super('unclear', `block ${id} was made but not checked: ${cause}`);
    this.id = id;
  }
}
