// A block's states, and every legal step between them. The controller and `poolsync blocks` both go through `enter`, so
// either can go on where the other stopped. docs/concepts.md has the diagram.
import { extended } from '../core/collections.ts';

/** From each state, where a block may go. `removed` takes it out of the ledger. */
const TRANSITIONS = {
  /** Ordered, and waiting for a person at the provider to approve it. */
  pending: ['denied', 'unattached', 'active', 'releasing', 'gone'],
  /** The provider has turned the order down. */
  denied: ['pending', 'unattached', 'active', 'releasing', 'gone'],
  /** Granted, but it carries no traffic until the provider has attached it. */
  unattached: ['pending', 'denied', 'active', 'withdrawn', 'gone'],
  /** It belongs in its pool. */
  active: ['draining', 'withdrawn', 'gone'],
  /** Only the addresses that are still needed stay in its pool. An adopted block is then dropped, and never released. */
  draining: ['active', 'withdrawn', 'removed', 'gone'],
  /** It is leaving its pool or waiting out releaseGrace. It is still ours, and comes back if it is needed. */
  withdrawn: ['releasing', 'removed', 'pending', 'denied', 'unattached', 'active', 'gone'],
  /** The provider may have been told to take it back, so it comes back only once a read shows that it is still ours. */
  releasing: ['removed', 'withdrawn', 'pending', 'denied', 'unattached', 'active', 'gone'],
  /** No longer ours. It stays in the ledger while Services hold addresses of it. */
  gone: ['removed', 'withdrawn', 'pending', 'denied', 'unattached', 'active'],
} as const;

export type BlockState = keyof typeof TRANSITIONS;

export const BLOCK_STATES = Object.keys(TRANSITIONS) as readonly BlockState[];

declare const checked: unique symbol;

/** The mark on `state` can be had only in this file, so `{ ...block, state: 'active' }` does not compile. */
export interface InState<State extends BlockState> {
  readonly state: State & { readonly [checked]: true };
  /** When the block entered that state. */
  readonly since: number;
  /** Since when an active block has been surplus, a draining or unattached one idle, or a withdrawn one out of its pool. */
  readonly timer: number | undefined;
}

/** A record of `Fields` in one of these states. */
export type Staged<Fields, State extends BlockState = BlockState> = State extends unknown
  ? Fields & InState<State>
  : never;

/** The states from which `To` can be reached. */
type Before<To> = {
  [From in BlockState]: To extends From | (typeof TRANSITIONS)[From][number] ? From : never;
}[BlockState];

/** The states from which every one of `To` can be reached. */
type BeforeAll<To> = Exclude<BlockState, To extends unknown ? Exclude<BlockState, Before<To>> : never>;

/** Gives a block that is new to the ledger, or is being read from it, its first state. */
export function begin<Fields extends object & { readonly state?: never }>(
  fields: Fields,
  state: BlockState,
  since: number,
  timer?: number,
): Staged<Omit<Fields, 'state'>> {
  return extended(fields, { state, since, timer });
}

/** Compiles only if the table allows the step. Entering the same state again restarts its clocks. */
export function enter<To extends BlockState, Block extends InState<BeforeAll<To>>>(
  block: Block,
  state: To,
  now: number,
): Staged<Omit<Block, keyof InState<BlockState>>, To> {
  return { ...block, state, since: now, timer: undefined } as unknown as Staged<
    Omit<Block, keyof InState<BlockState>>,
    To
  >;
}

/** A block in a state from which the table lets it leave the ledger. */
type Removable = InState<Before<'removed'>>;

/** What stands in a block's place once it has left the ledger. Compiles only if the table allows that. */
export const remove: <Block extends Removable>(block: Block) => Block | undefined = () => undefined;

export function isIn<Block extends InState<BlockState>, State extends BlockState>(
  block: Block,
  ...states: State[]
): block is Extract<Block, InState<State>> {
  return (states as BlockState[]).includes(block.state);
}
