// Keeps one provider's addresses at the servers that announce them. Its calls share no queue, back-off or ledger write
// with the provider's worker.
import { type Address, formatAddress } from '../addresses/address.ts';
import { type Cause, type Condition, conditionOn } from '../core/condition.ts';
import { messageOf } from '../core/errors.ts';
import { type Decisions, merge } from '../plan/decisions.ts';
import { flapping, moveFailed, noServer } from '../plan/follow/causes.ts';
import {
  type Failure,
  isFlapping,
  isLasting,
  LONGEST_MOVE_MS,
  type Move,
  NEW_ROUTE,
  nextStep,
  retryAt,
  type Route,
  withAnnouncers,
} from '../plan/follow/route.ts';
import { ProviderError, type Router } from '../providers/contract.ts';
import type { ProviderState } from '../providers/state.ts';
import type { CallType, Reporter } from '../report/reporter.ts';
import type { Announced } from '../targets/contract.ts';
import type { Runtime } from './runtime.ts';

const MOVES_AT_ONCE = 25;
const POLLS_AT_ONCE = 8;
const SERVERS_GAP_MS = 1000;
/** Servers are otherwise listed only when a node is unknown or a move is refused, which would miss a renaming. */
const SERVERS_LIFE_MS = 3_600_000;

/** A block of ours, which is one address. */
export interface Followed {
  readonly id: string;
  readonly address: Address;
  readonly pool: string;
}

export class Mover {
  readonly provider: ProviderState;
  readonly #router: Router;
  readonly #runtime: Runtime;
  readonly #reporter: Pick<Reporter, 'acted' | 'called'>;
  /** By block id. */
  #routes = new Map<string, Route>();
  readonly #sending = new Set<string>();
  readonly #polling = new Set<string>();
  #recoveredAt = -Infinity;
  /** By node, and when that listing began. */
  #servers: { readonly byNode: ReadonlyMap<string, string>; readonly at: number } | undefined;
  #serversFailure: Failure | undefined;
  #isListingServers = false;

  constructor(provider: ProviderState, router: Router, runtime: Runtime, reporter: Pick<Reporter, 'acted' | 'called'>) {
    this.provider = provider;
    this.#router = router;
    this.#runtime = runtime;
    this.#reporter = reporter;
  }

  /** Starts the calls that are due. Each asks for another step when it ends. */
  step(blocks: readonly Followed[], announced: ReadonlyMap<Address, Announced>): Decisions {
    const now = this.#runtime.now();
    this.#routes = new Map(
      blocks.map(({ id, address }) => [
        id,
        withAnnouncers(this.#routes.get(id) ?? NEW_ROUTE, announced.get(address)?.nodes ?? [], now),
      ]),
    );
    const failing = blocks.filter(({ id, address }) => announced.has(address) && this.#moveOf(id)?.failure).length;
    const steps = blocks.map((block) => this.#stepOne(block, announced.get(block.address), failing, now));
    const doubts = steps.flatMap(({ serverInDoubtSince }) => serverInDoubtSince ?? []);
    const listing = blocks.length > 0 ? this.#keepServers(doubts, now) : {};
    const isUnderWay = this.#isListingServers || this.#sending.size + this.#polling.size > 0;
    return merge([...steps, listing, { isUnderWay }]);
  }

  #stepOne(
    block: Followed,
    announced: Announced | undefined,
    failing: number,
    now: number,
  ): Partial<Decisions> & { serverInDoubtSince?: number } {
    const route = this.#routes.get(block.id) ?? NEW_ROUTE;
    const observed = this.provider.observed.get(block.id);
    const step = nextStep(route, {
      now,
      server: this.#servers?.byNode.get(route.node ?? ''),
      observed: observed?.block && { server: observed.block.server, at: observed.at },
      isRationed: this.#router.isRationed,
      failing,
      recoveredAt: this.#recoveredAt,
    });
    const address = formatAddress(block.address);
    const problem = (cause: Cause | undefined): Condition[] =>
      cause && announced ? [conditionOn(announced.service, cause)] : [];
    const failed = (failure: Failure | undefined): Condition[] =>
      problem(failure && isLasting(failure) ? moveFailed(address, failure) : undefined);
    const failure = route.move?.failure;

    switch (step.type) {
      case 'rest':
        // A listing has shown that a move whose reply was lost did happen.
        if (route.move?.stage === 'failed' && announced) this.#finish(block, route.move);
        return { conditions: route.move?.stage === 'sent' ? failed(failure) : [] };
      case 'hold':
        return {
          requeueAt: step.at,
          isUnderWay: !isFlapping(route, now),
          conditions: problem(isFlapping(route, now) ? flapping(address) : undefined),
        };
      case 'look up': {
        const isMissing = this.#servers !== undefined && this.#servers.at >= route.nodeSince;
        const conditions = isMissing
          ? problem(noServer(this.provider.name, address, route.node ?? ''))
          : failed(this.#serversFailure);
        return { conditions, serverInDoubtSince: route.nodeSince };
      }
      case 'poll':
        if (step.at <= now && route.move && !this.#polling.has(block.id) && this.#polling.size < POLLS_AT_ONCE)
          void this.#poll(block, route.move);
        return { requeueAt: step.at > now ? step.at : Infinity, isUnderWay: true, conditions: failed(failure) };
      case 'move': {
        const own = route.move?.server === step.server ? failure : undefined;
        if (step.at <= now && this.#sending.size < MOVES_AT_ONCE)
          void this.#send(block, {
            node: step.node,
            server: step.server,
            stage: 'sent',
            sentAt: now,
            at: now,
            failure: own,
          });
        return {
          requeueAt: step.at > now ? step.at : Infinity,
          isUnderWay: !own || !isLasting(own),
          conditions: failed(own),
          // The server may have been replaced by another of the same name.
          serverInDoubtSince: own?.fault === 'refused' ? own.since : undefined,
        };
      }
    }
  }

  /** A doubt calls for one listing at once, and then for one with each listing of the provider's blocks. */
  #keepServers(doubts: readonly number[], now: number): Partial<Decisions> {
    const listedAt = this.#servers?.at ?? -Infinity;
    const resyncedAt = this.provider.listing?.at ?? -Infinity;
    const isWanted =
      now - listedAt >= SERVERS_LIFE_MS ||
      doubts.some((since) => since > listedAt || resyncedAt > listedAt + SERVERS_GAP_MS);
    if (!isWanted || this.#isListingServers) return {};
    const failure = this.#serversFailure;
    const around = { isRationed: this.#router.isRationed, failing: 1, recoveredAt: resyncedAt };
    const dueAt = failure ? retryAt(failure, around) : listedAt + SERVERS_GAP_MS;
    if (dueAt > now) return { requeueAt: dueAt, isUnderWay: !failure || !isLasting(failure) };
    void this.#listServers(now);
    return {};
  }

  async #listServers(at: number): Promise<void> {
    this.#isListingServers = true;
    const { result: byNode, failure } = await this.#call('servers', this.#serversFailure, (signal) =>
      this.#router.servers(signal),
    );
    this.#isListingServers = false;
    this.#serversFailure = failure;
    if (byNode) this.#servers = { byNode, at };
    this.#runtime.wake();
  }

  async #send(block: Followed, move: Move): Promise<void> {
    this.#sending.add(block.id);
    this.#setMove(block.id, move);
    const { result: ticket, failure } = await this.#call('move', move.failure, (signal) =>
      this.#router.move(block.id, move.server, signal),
    );
    this.#sending.delete(block.id);
    if (failure) this.#setMove(block.id, { ...move, stage: 'failed', failure });
    else if (ticket === undefined) this.#finish(block, move);
    else this.#setMove(block.id, { ...move, stage: 'running', ticket });
    this.#runtime.wake();
  }

  async #poll(block: Followed, move: Move): Promise<void> {
    this.#polling.add(block.id);
    const { result: hasFinished, failure } = await this.#call('poll', move.failure, async (signal) => {
      // With few calls left, the provider is taken at its word. The next listing shows a move that failed.
      if (this.#router.isRationed || (await this.#router.hasFinished(move.ticket ?? '', signal))) return true;
      if (move.at - move.sentAt < LONGEST_MOVE_MS) return false;
      throw new ProviderError('refused', `the move has not finished within ${LONGEST_MOVE_MS / 1000} s`);
    });
    this.#polling.delete(block.id);
    // A move to another server does not wait for this answer.
    if (this.#moveOf(block.id) === move) {
      if (hasFinished) this.#finish(block, move);
      else this.#setMove(block.id, failure ? { ...move, stage: 'failed', failure } : move);
    }
    this.#runtime.wake();
  }

  #finish({ id, address, pool }: Followed, move: Move): void {
    if (move.failure && isLasting(move.failure)) this.#recoveredAt = this.#runtime.now();
    this.#setMove(id, { ...move, stage: 'done', failure: undefined });
    const subject = `${formatAddress(address)} to server ${move.server}`;
    this.#reporter.acted({ type: 'move', pool, subject, reason: `node ${move.node} announces it` });
  }

  #moveOf(id: string): Move | undefined {
    return this.#routes.get(id)?.move;
  }

  #setMove(id: string, move: Move): void {
    const route = this.#routes.get(id);
    if (route) this.#routes.set(id, { ...route, move: { ...move, at: this.#runtime.now() } });
  }

  /** Never rejects. `before` is the failure that this call tries to end. */
  async #call<T>(
    type: CallType,
    before: Failure | undefined,
    request: (signal: AbortSignal) => Promise<T>,
  ): Promise<{ result?: T; failure?: Failure }> {
    const startedAt = this.#runtime.now();
    const report = (error?: ProviderError): void =>
      this.#reporter.called({ provider: this.provider.name, type }, this.#runtime.now() - startedAt, error);
    try {
      const result = await request(this.#runtime.signal());
      report();
      return { result };
    } catch (thrown) {
      const error = thrown instanceof ProviderError ? thrown : new ProviderError('unclear', messageOf(thrown));
      const { fault, message, retryAfterMs } = error;
      const at = this.#runtime.now();
      const failure = { fault, message, retryAfterMs, at, since: before?.since ?? at };
      report(isLasting(failure) ? error : undefined);
      return { failure };
    }
  }
}
