// Makes the calls to one provider in the background, so that a slow one holds nobody up, and keeps what they showed.

import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../config/config.ts';
import { backoffMs } from '../core/backoff.ts';
import { append } from '../core/collections.ts';
import { messageOf } from '../core/errors.ts';
import { REASONS, type ReasonWithFix } from '../core/reasons.ts';
import {
  isOwnedBy,
  isRead,
  type ProviderCall,
  type ProviderState,
  type Backoff,
  type FailedOrder,
  type ObservedBlock,
} from '../providers/state.ts';
import { hasMoved } from '../providers/as-ordered.ts';
import {
  type Block,
  type Fault,
  type Provider,
  type ProviderApi,
  ProviderError,
  UncheckedBlock,
} from '../providers/contract.ts';
import { StatusError } from '../providers/http.ts';
import { asSeenFrom, handedTo } from '../providers/order-id.ts';
import type { Reporter } from '../report/reporter.ts';
import type { Runtime } from './runtime.ts';
import type { SentOrder } from './sent-orders.ts';

const PASSING = { firstMs: 1000, longestMs: 30_000 };
const LASTING = { firstMs: 2000, longestMs: 300_000 };
const DETACH_POLL = { firstMs: 250, longestMs: 30_000 };
const FORGET_AFTER_MS = 600_000;

const FAULTS: Record<Fault, { reason: ReasonWithFix; says: string }> = {
  unavailable: { reason: 'ProviderFailing', says: 'is failing' },
  unclear: { reason: 'ProviderFailing', says: 'is failing' },
  credentials: { reason: 'ProviderCredentials', says: 'does not accept its credentials' },
  exhausted: { reason: 'ProviderExhausted', says: 'is exhausted' },
  refused: { reason: 'ProviderRefused', says: 'refused' },
};

type OrderCall = ProviderCall & { type: 'order' };

export class ProviderWorker implements ProviderState {
  readonly name: string;
  provider: Provider;
  listing: ProviderState['listing'];
  isResyncDue = false;
  ledgerLoadedAt: number;
  outage: Backoff | undefined;
  readonly observed = new Map<string, ObservedBlock>();
  readonly busy = new Set<string>();
  readonly failedOrders = new Map<string, FailedOrder & { need: string }>();
  readonly backoffs = new Map<string, Backoff>();
  readonly refusals = new Map<string, Backoff>();
  readonly attachingSince = new Map<string, number>();
  readonly ceilings = new Map<string, number>();

  readonly #orderWindow: number;
  readonly #namespace: string;
  readonly #runtime: Runtime;
  readonly #reporter: Reporter;
  /** Failures in a row. A listing that works says nothing about orders, so each kind of call counts its own. */
  readonly #failures = new Map<string, number>();
  /** By id, until a listing lacks it: when the provider first said that it had released the block of that order. */
  readonly #released = new Map<string, { order: string | undefined; at: number }>();
  /** The last listing, by id. */
  #listed = new Map<string, Block[]>();
  #epoch = 0;

  constructor(name: string, provider: Provider, config: Config, runtime: Runtime, reporter: Reporter) {
    this.name = name;
    this.provider = provider;
    this.ledgerLoadedAt = runtime.now();
    this.#orderWindow = config.orderWindow;
    this.#namespace = config.target.namespace;
    this.#runtime = runtime;
    this.#reporter = reporter;
  }

  /** Never rejects. */
  call(call: ProviderCall): Promise<void> {
    return this.#track(call, () => this.#perform(this.provider.api as ProviderApi, call, this.#runtime.signal()));
  }

  /** Waits for the reply to an order that was sent under an earlier config, as if it were its own. */
  takeOn({ call, source, reply }: SentOrder): void {
    const epoch = this.#epoch;
    void this.#track(call, async () => {
      const block = await reply;
      // A plug-in may have named another account since.
      if (this.provider.source === source || this.provider.isProvisional) this.#noteOrdered(call, block, epoch);
    });
  }

  async #track(call: ProviderCall, perform: () => Promise<void>): Promise<void> {
    const startedAt = this.#runtime.now();
    let failure: ProviderError | undefined;
    this.busy.add(call.subject);
    try {
      await perform();
    } catch (error) {
      failure = error instanceof ProviderError ? error : new ProviderError('unclear', messageOf(error));
      this.#noteFailure(call, failure);
      if (call.type === 'order') this.#noteRefusal(call.need);
    }
    this.busy.delete(call.subject);
    this.#reporter.called(call, this.#runtime.now() - startedAt, failure);
    this.#runtime.wake();
  }

  /** For an order whose intent may have been recorded, but which was never sent. */
  cancel(call: ProviderCall): void {
    if (call.type === 'order')
      this.failedOrders.set(call.subject, { at: this.#runtime.now(), isUnclear: false, need: call.need });
  }

  /** For when somebody else has written the ledger, and so may have released what we last saw. */
  distrust(): void {
    this.#epoch++;
    this.ledgerLoadedAt = this.#runtime.now();
    for (const [id, observed] of this.observed)
      if (observed.block) this.observed.set(id, { ...observed, direct: false, isCertain: false });
  }

  async #perform(api: ProviderApi, call: ProviderCall, signal: AbortSignal): Promise<void> {
    const epoch = this.#epoch;
    switch (call.type) {
      case 'list': {
        const at = this.#runtime.now();
        const wasResyncDue = this.isResyncDue;
        this.isResyncDue = false;
        if (api.describe) this.#noteDescription(await api.describe(signal));
        this.#noteListing(await api.list(call.adoptTags, signal), at);
        this.listing = { at, adoptTags: call.adoptTags };
        if (wasResyncDue) this.ceilings.clear();
        break;
      }
      case 'read':
        this.#see(call.subject, await api.get(call.subject, signal), epoch);
        if (this.#failures.has(counterOf(call))) this.backoffs.delete(call.subject);
        break;
      case 'order': {
        const send = (until: AbortSignal): Promise<Block> => api.order(call.order, until);
        const reply = this.#runtime.sentOrders?.send({ call, source: this.provider.source }, send, signal);
        this.#noteOrdered(call, await (reply ?? send(signal)), epoch);
        return;
      }
      case 'attach':
        if (!this.attachingSince.has(call.subject)) this.attachingSince.set(call.subject, this.#runtime.now());
        this.#see(
          call.subject,
          (await api.attach?.(call.block, signal)) ?? (await api.get(call.subject, signal)),
          epoch,
        );
        this.backoffs.delete(call.subject);
        break;
      case 'retag':
        await this.#retag(api, call, signal);
        break;
      case 'release':
        if (!(await this.#release(api, call, signal))) return;
    }
    this.#failures.delete(counterOf(call));
  }

  #noteOrdered(call: OrderCall, block: Block, epoch: number): void {
    if (this.provider.isPlugIn && !isDeepStrictEqual(block.owner, call.order.owner)) {
      this.failedOrders.set(call.subject, { at: this.#runtime.now(), isUnclear: true, need: call.need, stray: block });
      this.#see(block.id, block, epoch);
      return;
    }
    // The reply is to our order, whatever tags it echoes.
    this.#see(block.id, { ...block, owner: call.order.owner }, epoch);
    this.backoffs.delete(call.need);
    this.refusals.delete(call.need);
    if (block.state === 'ready' || block.state === 'unattached') this.#failures.delete(counterOf(call));
    // Should this reservation vanish instead of being granted, the next try waits.
    else
      this.#backOff(call, call.need, new ProviderError('refused', `reservation ${block.id} was not granted at once`));
  }

  async #retag(api: ProviderApi, call: ProviderCall & { type: 'retag' }, signal: AbortSignal): Promise<void> {
    const block = await api.get(call.subject, signal);
    this.#see(call.subject, block, this.#epoch);
    if (!block || !isOwnedBy(asSeenFrom(this.#namespace, block), call.owner)) return;
    const install = { cluster: call.to.cluster, namespace: this.#namespace };
    const owner = { ...call.to, order: handedTo(install, block.owner?.order || this.#runtime.newOrderId()) };
    await api.retag(block, owner, signal);
    this.#see(call.subject, { ...block, owner }, this.#epoch);
  }

  /** Returns whether that is the end of it. */
  async #release(api: ProviderApi, call: ProviderCall & { type: 'release' }, signal: AbortSignal): Promise<boolean> {
    const [id, epoch] = [call.subject, this.#epoch];
    const block = await api.get(id, signal);
    this.#see(id, block, epoch);
    // The last word on ownership: another cluster may have taken the block over since it was listed.
    if (!block || !isOwnedBy(asSeenFrom(this.#namespace, block), call.owner) || !this.#runtime.mayAct()) return true;
    // Nobody has looked whether a Service asks for the addresses that it has now.
    if (hasMoved(block, call)) return true;
    const answer = await api.release(block, signal).catch(asRefusalOfBlock);
    if (answer === 'detaching' || this.#isRepeatedRelease(block)) {
      const until =
        this.#runtime.now() + backoffMs(this.#count(counterOf(call)), DETACH_POLL, () => this.#runtime.random());
      this.backoffs.set(id, {
        reason: 'Detaching',
        message: `Block ${id} is being ${answer === 'detaching' ? 'detached before its release' : 'taken back'}.`,
        fix: REASONS.Ordering.fix,
        until,
      });
      this.observed.delete(id);
      return false;
    }
    this.#see(id, undefined, epoch);
    this.backoffs.delete(id);
    return true;
  }

  /** A provider may take a while over a release that it has accepted. Throws once that is longer than orderWindow. */
  #isRepeatedRelease({ id, owner }: Block): boolean {
    const [first, now] = [this.#released.get(id), this.#runtime.now()];
    if (!first || first.order !== owner?.order) {
      this.#released.set(id, { order: owner?.order, at: now });
      return false;
    }
    if (now < first.at + this.#orderWindow) return true;
    throw new ProviderError('unclear', `block ${id} is still there, although its release was accepted`);
  }

  /** `epoch` is from when the call began. */
  #see(id: string, block: Block | undefined, epoch: number): void {
    const direct = !block || epoch === this.#epoch;
    const [at, known] = [this.#runtime.now(), this.observed.get(id)];
    const goneAt = block ? undefined : (known?.goneAt ?? at);
    const seen = block && asSeenFrom(this.#namespace, block);
    this.#observe(id, { block: seen, at, direct, isCertain: direct, listed: this.#listed.get(id), goneAt });
  }

  #observe(id: string, observed: ObservedBlock): void {
    const known = this.observed.get(id);
    const { block } = observed;
    const before = known?.block?.owner?.cluster;
    const formerCluster = before === block?.owner?.cluster ? known?.formerCluster : before;
    this.observed.set(id, { ...observed, formerCluster });
    // A refusal to attach it is over, whoever has attached it.
    if (block?.state !== 'unattached' && this.attachingSince.delete(id)) this.backoffs.delete(id);
  }

  #noteDescription(description: Pick<Provider, 'source' | 'offer'>): void {
    // Block ids have meaning only within one account.
    if (description.source !== this.provider.source) {
      this.listing = undefined;
      this.#listed.clear();
      this.observed.clear();
    }
    this.provider = { ...this.provider, ...description, isProvisional: false };
  }

  /** What was learnt after the listing began is newer than the listing. */
  #noteListing(blocks: readonly Block[], at: number): void {
    const byId = (this.#listed = new Map<string, Block[]>());
    for (const block of blocks) append(byId, block.id, asSeenFrom(this.#namespace, block));
    for (const id of this.#released.keys()) if (!byId.has(id)) this.#released.delete(id);
    for (const [id, known] of this.observed) {
      if (byId.has(id)) continue;
      // That a block is gone is kept for one listing more, so that a pass sees both agree.
      const isNews = !known.block && (known.listed?.length ?? 1) > 0;
      if (known.at >= at || isNews) this.observed.set(id, { ...known, listed: [] });
      else this.observed.delete(id);
    }
    for (const [id, listed] of byId) {
      const [known, block] = [this.observed.get(id), listed[0]];
      const unclear = this.failedOrders.get(block?.owner?.order ?? '');
      if (unclear && !known) for (const causes of [this.backoffs, this.refusals]) causes.delete(unclear.need);
      if (known && known.at >= at) {
        this.observed.set(id, { ...known, listed });
        continue;
      }
      const isCertain = known?.isCertain === true || at >= this.ledgerLoadedAt + this.#orderWindow;
      const goneAt = known?.goneAt;
      this.#observe(id, { block, at, direct: false, isCertain: isCertain && goneAt === undefined, listed, goneAt });
    }
    if (this.outage && this.outage.until <= at) this.outage = undefined;

    const longAgo = at - FORGET_AFTER_MS;
    for (const causes of [this.backoffs, this.refusals])
      for (const [key, { until }] of causes) if (until < longAgo) causes.delete(key);
    for (const [key, order] of this.failedOrders)
      if (order.at + this.#orderWindow < longAgo) this.failedOrders.delete(key);
  }

  #noteFailure(call: ProviderCall, error: ProviderError): void {
    const isDefinite = error.fault === 'exhausted' || error.fault === 'refused';
    if (call.type === 'order') {
      this.#noteFailedOrder(call, error);
    } else if (call.type !== 'list') {
      this.#backOff(call, call.subject, error);
      // It may have happened all the same.
      if (call.type === 'release' && !isDefinite) this.observed.delete(call.subject);
    }
    // A write that fails on one block says nothing about the others. If the provider is down, the next read shows that.
    const isOwnFault = call.type === 'order' || isRead(call) ? isDefinite : error.fault !== 'unavailable';
    if (isOwnFault && call.type !== 'list') return;

    // Calls that fail together are one failure.
    const isNew = (this.outage?.until ?? 0) <= this.#runtime.now();
    const counter = counterOf(call);
    const failures =
      isNew && (call.type === 'list' || call.type === 'order')
        ? this.#count(counter)
        : (this.#failures.get(counter) ?? 1);
    const backoff = this.#backoffFor(error, failures, PASSING);
    this.outage = { ...backoff, until: Math.max(backoff.until, this.outage?.until ?? 0) };
  }

  #noteFailedOrder(call: OrderCall, error: ProviderError): void {
    const { need, order, canShrink } = call;
    const now = this.#runtime.now();
    const answer = error instanceof UncheckedBlock ? error.id : undefined;
    this.failedOrders.set(call.subject, { at: now, isUnclear: error.fault === 'unclear', need, answer });
    if (error.fault === 'exhausted' && canShrink) {
      this.ceilings.set(need, Math.min(order.size / 2, this.ceilings.get(need) ?? Infinity));
    } else if (error.fault === 'exhausted' || error.fault === 'refused') {
      this.ceilings.delete(need);
      this.#backOff(call, need, error);
    } else if (error.fault === 'unclear') {
      // Outlasts the window, so that another pool gets its turn when the order is given up.
      const backoff = this.#backoffFor(error, (this.#failures.get(counterOf(call)) ?? 0) + 1, PASSING);
      this.backoffs.set(need, { ...backoff, until: backoff.until + this.#orderWindow });
    }
  }

  /** An order that is about to be tried at half the size has no cause yet. */
  #noteRefusal(need: string): void {
    const cause = this.outage ?? this.backoffs.get(need);
    if (cause) this.refusals.set(need, cause);
  }

  #backOff(call: ProviderCall, key: string, error: ProviderError): void {
    if ((this.backoffs.get(key)?.until ?? 0) > this.#runtime.now()) return;
    const limits = error.fault === 'exhausted' || error.fault === 'refused' ? LASTING : PASSING;
    const backoff = this.#backoffFor(error, this.#count(counterOf(call)), limits);
    const isTaken = error.fault === 'exhausted' && call.type === 'order' && call.order.at !== undefined;
    const message = `Provider ${this.name} cannot give a fixed address: ${error.message}.`;
    const fix = 'Choose another address, or free it there.';
    this.backoffs.set(key, isTaken ? { ...backoff, reason: 'AddressTaken', message, fix } : backoff);
  }

  #backoffFor(error: ProviderError, failures: number, limits: typeof PASSING): Backoff {
    const { reason, says } = FAULTS[error.fault];
    const waitMs = Math.max(
      error.retryAfterMs ?? 0,
      backoffMs(failures, limits, () => this.#runtime.random()),
    );
    return {
      reason,
      message: `Provider ${this.name} ${says}: ${error.message}`,
      fix: REASONS[reason].fix,
      until: this.#runtime.now() + waitMs,
    };
  }

  #count(counter: string): number {
    const failures = (this.#failures.get(counter) ?? 0) + 1;
    this.#failures.set(counter, failures);
    return failures;
  }
}

export function workerFor(call: ProviderCall, workers: readonly ProviderWorker[]): ProviderWorker {
  return workers.find(({ name }) => name === call.provider) as ProviderWorker;
}

/** For a write to a block that has just been read with the same credential. */
function asRefusalOfBlock(error: unknown): never {
  throw error instanceof StatusError && error.status === 403 ? new ProviderError('refused', error.message) : error;
}

function counterOf(call: ProviderCall): string {
  return `${call.type} ${call.type === 'order' ? call.need : call.subject}`;
}
