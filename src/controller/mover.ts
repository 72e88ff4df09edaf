// Keeps one provider's addresses at the servers that announce them. Its calls share no queue, back-off or ledger write
// with the provider's worker. Every replica has one, and none knows of the others.
import { type Address, formatAddress } from '../addresses/address.ts';
import { type Cause, conditionOn } from '../core/condition.ts';
import { messageOf } from '../core/errors.ts';
import type { Collector } from '../plan/decisions.ts';
import { announcerDown, flapping, moveFailed, noAnnouncer, noServer } from '../plan/follow/causes.ts';
import {
  lastingError,
  nextLookAt,
  nextStep,
  retryAt,
  type Route,
  type Seen,
  type Tries,
  WATCH_MS,
  withAnnouncer,
} from '../plan/follow/route.ts';
import { Shares } from '../plan/follow/shares.ts';
import { type Block, ProviderError, type Router } from '../providers/contract.ts';
import type { CallType, Reporter } from '../report/reporter.ts';
import type { Held } from '../targets/announcers.ts';
import type { Runtime } from './runtime.ts';

/** For each namespace, so that none waits for another's. */
const ASSIGNS_AT_ONCE = 25;
/** An address that is away for no known cause is reported after this time, which a healthy failover stays within. */
const GRACE_MS = 20_000;
/** How long an action may take: one that cannot be asked about, and one that can. */
const ACTION_MS = { unknown: 3000, known: 60_000 };
/** Without a reason to look sooner, servers and addresses are listed this often. */
const LISTING_LIFE_MS = 3_600_000;
const LOOKS_PER_FAILOVER = 12;
const SERVERS_GAP_MS = { shortest: 1000, longest: 300_000 };

/** A block of ours, which is one address. */
export interface Followed {
  readonly id: string;
  readonly address: Address;
  readonly pool: string;
  readonly seen: Seen | undefined;
}

export interface MoverParts {
  readonly runtime: Pick<Runtime, 'now' | 'signal' | 'wake'>;
  readonly reporter: Pick<Reporter, 'acted' | 'called'>;
  /** Reports each move, and makes none. */
  readonly dryRun?: boolean;
}

export interface Surroundings {
  readonly now: number;
  readonly decide: Collector;
  readonly held: ReadonlyMap<Address, Held>;
  /** Why announcements cannot be listed. */
  readonly unreadable: string | undefined;
  readonly isLeader: boolean;
  /** When the leader's worker last listed the provider. */
  readonly listedAt: number;
  /** Whether the provider must be asked which addresses are ours. */
  readonly lacksLedger: boolean;
  /** Whether the cluster has been listed since `at`. If not, it will be. */
  isConfirmedSince(at: number): boolean;
}

interface Away {
  readonly cause: Cause;
  /** Otherwise it may pass by itself, and is reported only if it lasts. */
  readonly isCertain: boolean;
}

/** A read that is made beside the steps, one at a time. */
interface Reading {
  isBusy?: boolean;
  /** When the last one that succeeded began. */
  at: number;
  tries?: Tries;
}

export class Mover {
  readonly name: string;
  /** What the last look showed. */
  listing: { readonly blocks: readonly Block[]; readonly at: number } = { blocks: [], at: -Infinity };
  readonly #router: Router;
  readonly #parts: MoverParts;
  readonly #shares = { assigns: new Shares(), looks: new Shares() };
  /** By block id. */
  #routes = new Map<string, Route>();
  /** By namespace: the assigns that await their reply. */
  readonly #sending = new Map<string, number>();
  /** By node. */
  #servers: ReadonlyMap<string, string> = new Map();
  readonly #reads: Record<'servers' | 'poll', Reading> = { servers: { at: -Infinity }, poll: { at: -Infinity } };
  /** When an address last arrived after lasting failures. The others then need not wait for their next try. */
  #recoveredAt = -Infinity;
  /** How many addresses have assigns that fail. */
  #failing = 0;

  constructor(name: string, router: Router, parts: MoverParts) {
    this.name = name;
    this.#router = router;
    this.#parts = parts;
  }

  /** Starts the calls that are due. Each asks for another step when it ends. */
  step(blocks: readonly Followed[], around: Surroundings): void {
    const { now, decide, held } = around;
    this.#routes = new Map(
      blocks.map(({ id }) => [id, this.#routes.get(id) ?? { since: now, hasChanged: false, churn: 0 }]),
    );
    this.#failing = [...this.#routes.values()].filter(({ tries }) => tries?.error).length;
    for (const block of blocks) {
      const [route, holding] = [this.#routes.get(block.id) as Route, held.get(block.address)];
      const away = holding && this.#follow(block, route, holding, around);
      route.awaySince = away && (route.awaySince ?? now);
      if (!away) continue;
      const reportAt = (route.awaySince ?? now) + (away.isCertain ? 0 : GRACE_MS);
      if (reportAt > now) decide.requeue(reportAt);
      else for (const service of holding.services) decide.condition(conditionOn(service, away.cause));
    }
    if (blocks.length > 0) this.#listServers(this.#reads.servers.at + LISTING_LIFE_MS, around);
    if (blocks.length > 0 || around.lacksLedger) this.#lookIfDue(around);
  }

  /** Returns why the address is not where it should be. */
  #follow(block: Followed, route: Route, held: Held, around: Surroundings): Away | undefined {
    const { now, decide, unreadable } = around;
    const { nodes, namespace, isReady, isContested } = held;
    const [address, [node]] = [formatAddress(block.address), nodes];
    if (node === undefined) {
      route.tries = undefined;
      const isCertain = unreadable !== undefined;
      return isReady || isCertain ? { cause: noAnnouncer(address, unreadable), isCertain } : undefined;
    }
    if (node !== route.node) Object.assign(route, withAnnouncer(route, node, now));
    const servers = nodes.map((each) => this.#servers.get(each));
    if (route.tries?.server !== servers[0]) route.tries = undefined;
    const step = nextStep(route, {
      ...{ now, servers, isContested, seen: block.seen, isLeader: around.isLeader },
      lookedAt: Math.max(this.#lookedAt(), around.listedAt),
      hasShare: this.#shares.assigns.maySpend(namespace, held.addressesOfNamespace, this.#router.spare, now),
    });

    switch (step.type) {
      case 'arrived':
        if (lastingError(route.tries)) this.#recoveredAt = now;
        if (route.tries?.isOurs) this.#tell(block, route);
        route.tries = undefined;
        return isReady && held.isAnnouncerDown ? { cause: announcerDown(address, node), isCertain: false } : undefined;
      case 'leave to the leader':
        return undefined;
      case 'hold':
        decide.requeue(step.until);
        return { cause: flapping(address), isCertain: true };
      case 'find the server':
        return this.#doubtServers(route.since, namespace, around)
          ? { cause: noServer(this.name, address, node), isCertain: true }
          : underWay(address, route, this.#reads.servers.tries, around);
      case 'assign': {
        const { tries } = route;
        if (this.#parts.dryRun) {
          route.tries ??= { server: step.server, since: now, at: now };
          if (!tries) this.#tell(block, route);
          return undefined;
        }
        // The server may have been replaced by another of the same name.
        if (tries?.error?.fault === 'refused') this.#doubtServers(tries.since, namespace, around);
        const dueAt = tries ? retryAt(tries, this.#failing, this.#recoveredAt) : now;
        decide.requeue(dueAt);
        const hasTurn = dueAt <= now && (this.#sending.get(namespace) ?? 0) < ASSIGNS_AT_ONCE;
        if (hasTurn && around.isConfirmedSince(step.confirmSince))
          void this.#assign(block.id, route, step.server, namespace);
        return underWay(address, route, tries, around);
      }
      case 'wait':
        return underWay(address, route, route.tries, around);
    }
  }

  async #assign(id: string, route: Route, server: string, namespace: string): Promise<void> {
    const { runtime } = this.#parts;
    const sentAt = runtime.now();
    const [isFirst, earlier] = [!route.tries, route.assign?.ticket];
    const tries = (route.tries ??= { server, since: sentAt, at: sentAt });
    // The provider's failures are no namespace's doing.
    if (!tries.error) this.#shares.assigns.spend(namespace, sentAt);
    route.assign = { server, sentAt, outcome: 'awaited', at: sentAt, endsBy: sentAt };
    this.#sending.set(namespace, (this.#sending.get(namespace) ?? 0) + 1);
    const reply = await this.#call('move', tries, (signal) => this.#router.move(id, server, signal));
    const stillSending = (this.#sending.get(namespace) ?? 1) - 1;
    if (stillSending > 0) this.#sending.set(namespace, stillSending);
    else this.#sending.delete(namespace);

    const { at } = tries;
    const outcome = reply?.outcome ?? 'failed';
    // What blocks it is our own earlier action, if that has not been seen to end.
    const ticket = reply?.ticket ?? (outcome === 'blocked' ? earlier : undefined);
    const endsBy = ticket ? at + ACTION_MS.known : outcome === 'blocked' ? at + ACTION_MS.unknown : -Infinity;
    route.assign = { server, sentAt, outcome, at, ticket, endsBy };
    const mayBeOurs = outcome === 'accepted' || (!reply && tries.error?.fault === 'unclear');
    tries.isOurs ||= mayBeOurs;
    if (reply || mayBeOurs) {
      const from = isFirst || outcome === 'accepted' ? at : (route.watch?.from ?? at);
      route.watch = { from, until: at + WATCH_MS, namespace };
    }
    runtime.wake();
  }

  /** Asks which actions have ended, and then where every address is: two calls for all that have moved. */
  async #look(signal: AbortSignal): Promise<void> {
    const { runtime } = this.#parts;
    const awaited = [...this.#routes.values()].flatMap((route) =>
      route.assign?.ticket ? [{ route, assign: route.assign, ticket: route.assign.ticket }] : [],
    );
    const tickets = awaited.map(({ ticket }) => ticket);
    // The listing shows an arrival just as well, so a read of actions that fails is only made again at the next look.
    const ended = tickets.length > 0 ? await this.#router.ended(tickets, signal).catch(() => undefined) : undefined;
    const at = runtime.now();
    try {
      this.listing = { blocks: await this.#router.blocks(signal), at };
    } finally {
      for (const { route, assign, ticket } of awaited) {
        if (route.assign !== assign || (!ended?.has(ticket) && at < assign.endsBy)) continue;
        const error = assign.outcome === 'accepted' ? ended?.get(ticket) : undefined;
        route.assign = { ...assign, ...(error && { outcome: 'failed' }), at, ticket: undefined, endsBy: -Infinity };
        if (route.tries && error) Object.assign(route.tries, { error, at });
      }
    }
  }

  /** Of the last look, even one that failed: an assign is not put off for want of a listing. */
  #lookedAt(): number {
    const { at, tries } = this.#reads.poll;
    return tries?.at ?? at;
  }

  #lookIfDue(around: Surroundings): void {
    const { looks } = this.#shares;
    let next = { at: Math.max(this.#reads.poll.at, around.listedAt) + LISTING_LIFE_MS, namespace: '' };
    for (const route of this.#routes.values()) {
      const namespace = route.watch?.namespace ?? '';
      const hasShare = looks.maySpend(namespace, LOOKS_PER_FAILOVER, this.#router.spare, around.now);
      const at = nextLookAt(route, this.#lookedAt(), hasShare);
      if (at < next.at) next = { at, namespace };
    }
    if (this.#read('poll', next.at, around, (signal) => this.#look(signal))) looks.spend(next.namespace, around.now);
  }

  /** Lists them again at once, and then ever more rarely. Returns whether that has been done since the doubt began. */
  #doubtServers(since: number, namespace: string, around: Surroundings): boolean {
    const { at } = this.#reads.servers;
    const gapMs = Math.max(SERVERS_GAP_MS.shortest, Math.min(at - since, SERVERS_GAP_MS.longest));
    if (this.#listServers(at + gapMs, around)) this.#shares.assigns.spend(namespace, around.now);
    return at >= since;
  }

  #tell({ address, pool }: Followed, { tries, node }: Route): void {
    const subject = `${formatAddress(address)} to server ${String(tries?.server)}`;
    this.#parts.reporter.acted({ type: 'move', pool, subject, reason: `node ${String(node)} announces it` });
  }

  #listServers(dueAt: number, around: Surroundings): boolean {
    return this.#read('servers', dueAt, around, async (signal) => {
      this.#servers = await this.#router.servers(signal);
    });
  }

  /** Returns whether it has started the read. */
  #read(
    type: 'servers' | 'poll',
    dueAt: number,
    { now, decide }: Surroundings,
    read: (signal: AbortSignal) => Promise<void>,
  ): boolean {
    const reading = this.#reads[type];
    const at = Math.max(dueAt, reading.tries ? retryAt(reading.tries) : -Infinity);
    if (reading.isBusy || at <= now) decide.waitUntil(Infinity);
    decide.requeue(at);
    if (reading.isBusy || at > now) return false;
    const tries = reading.tries ?? { since: now, at: now };
    reading.isBusy = true;
    void this.#call(type, tries, (signal) => read(signal).then(() => true)).then((hasSucceeded) => {
      this.#reads[type] = hasSucceeded ? { at: now } : { at: reading.at, tries };
      this.#parts.runtime.wake();
    });
    return true;
  }

  /** Resolves to undefined if the call fails, and notes that in `tries`. */
  async #call<T>(type: CallType, tries: Tries, request: (signal: AbortSignal) => Promise<T>): Promise<T | undefined> {
    const { runtime, reporter } = this.#parts;
    const startedAt = runtime.now();
    const result = await request(runtime.signal()).catch((thrown: unknown) => {
      tries.error = thrown instanceof ProviderError ? thrown : new ProviderError('unclear', messageOf(thrown));
      return undefined;
    });
    tries.at = runtime.now();
    reporter.called({ provider: this.name, type }, tries.at - startedAt, result ? undefined : lastingError(tries));
    return result;
  }
}

/** For an address that waits for calls, whose latest are `tries`. */
function underWay(address: string, route: Route, tries: Tries | undefined, { now, decide }: Surroundings): Away {
  const error = lastingError(tries);
  if (!error && now < (route.awaySince ?? now) + GRACE_MS) decide.waitUntil(Infinity);
  return { cause: moveFailed(address, error), isCertain: error !== undefined };
}
