// What poolsync processes run on in memory: a virtual clock, a cluster's objects, a provider, and faults to draw.
import type { Config } from '../../src/config/config.ts';
import type { Plan } from '../../src/plan/plan.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import { seededRandom } from '../support/allocators/random.ts';
import type { Audit } from './audit.ts';
import { Clock } from './clock.ts';
import { Replica } from './replica.ts';
import { Store } from './store.ts';
import type { Vendor } from './vendor.ts';

export const CLUSTER_ID = 'this-cluster';

export const CHANCES = [
  'crash',
  'kubernetes error',
  'kubernetes reply lost',
  'provider reply lost',
  'rate limit',
] as const;
export type Outage = 'provider down' | 'webhook down' | 'out of stock' | 'allocator down';

export abstract class Stage {
  readonly clock;
  readonly store = new Store();
  readonly random;
  abstract readonly vendor: Vendor;
  /** Whatever poolsync does passes through it. */
  abstract readonly audit: Pick<Audit, 'write' | 'order' | 'touch' | 'release' | 'fail'>;
  readonly replicas = new Set<Replica>();
  /** They only follow. */
  readonly standbys = new Set<Replica>();
  readonly log: string[] = [];
  readonly counts = new Map<string, number>();
  /** Percentages. */
  readonly chances = new Map<string, number>();
  readonly outages = new Map<Outage, number>();
  /** Set while an edit of the config is not in force. */
  badEditSince: number | undefined;
  /** Happens just before or after one of the next writes. */
  ambush: (() => void) | undefined;
  orderCount = 0;
  providerCalls = 0;
  callsUnderWay = 0;

  constructor(seed: number, clock = new Clock()) {
    this.clock = clock;
    this.random = seededRandom(seed);
  }

  abstract config(api: ProviderApi, replica: Replica): Config;
  abstract planned(plan: Plan): void;

  pick<T>(items: readonly T[]): T {
    return items[this.random(items.length)]!;
  }

  chance(name: (typeof CHANCES)[number]) {
    const happens = this.random(100) < (this.chances.get(name) ?? 0);
    if (happens) this.note(name);
    return happens;
  }

  isOn(outage: Outage) {
    return this.clock.now < (this.outages.get(outage) ?? 0);
  }

  note(text: string, kind = text) {
    this.log.push(`${new Date(this.clock.now).toISOString().slice(11, 23)} ${text}`);
    this.counts.set(kind, (this.counts.get(kind) ?? 0) + 1);
  }

  startReplica() {
    const replica = new Replica(this);
    this.replicas.add(replica);
    return replica;
  }

  crash(replica: Replica) {
    replica.isAlive = false;
    if (this.standbys.delete(replica)) return;
    this.replicas.delete(replica);
    this.clock.after(100 + this.random(5000), () => this.replicas.size === 0 && this.startReplica());
  }
}
