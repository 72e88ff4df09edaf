// One poolsync process: the real reconciler and planner, reaching the simulated world through calls that can fail.
import { isDeepStrictEqual } from 'node:util';
import { type Cluster, KubeError, type Resource, type Write } from '../../src/kube/cluster.ts';
import { type ProviderApi, ProviderError } from '../../src/providers/contract.ts';
import { badConfig } from '../../src/controller/config-in-force.ts';
import { followingResources, Follower } from '../../src/controller/follower.ts';
import { Reconciler } from '../../src/controller/reconciler.ts';
import { scopeOf } from '../../src/controller/scope.ts';
import type { Reporter } from '../../src/report/reporter.ts';
import type { Json } from '../support/api.ts';
import { CLUSTER_ID, type Stage } from './stage.ts';
import { transcript } from './transcript.ts';

const RESYNC_MS = 60_000;
const never = new Promise<never>(() => {});

export class Replica implements Cluster {
  isAlive = true;
  /** It only follows. */
  isStandby = false;

  /** A watch that hangs shows nothing new and says nothing; a broken one says so. */
  hungUntil = new Map<string, number>();
  brokenUntil = 0;
  /** When it last listed everything afresh. */
  listedAt = -Infinity;

  #world: Stage;
  #reconciler: Reconciler;
  #resources: readonly Resource[];
  #views = new Map<Resource, Map<string, { object: Json; record: unknown }>>();
  #isDirty = false;
  #isPassing = false;
  #cancelTimer = () => {};
  #follower: Follower | undefined;
  #following = { at: Infinity, cancel: () => {} };

  constructor(world: Stage) {
    this.#world = world;
    const { clock, random } = world;
    const scope = scopeOf(world.config(this.#api(), this), { id: CLUSTER_ID, families: [4, 6] });
    const { signal } = new AbortController();
    const runtime = {
      now: () => clock.now,
      random: () => random(1000) / 1000,
      newOrderId: () => `order${++world.orderCount}`,
      // A would-be leader believes in its Lease, so only the ledger stands between two of them.
      mayAct: () => this.isAlive && !this.isStandby,
      signal: () => signal,
      wake: () => this.wake(),
      configFault: () => (world.badEditSince === undefined ? undefined : badConfig('a typo')),
    };
    this.#resources = [...scope.resources, ...followingResources(scope.config)];
    const events = transcript.isOn ? transcript.eventRecorder(scope.config.target, this, clock) : undefined;
    const reporter: Reporter = {
      planned: (plan) => (world.planned(plan), events?.planned(plan)),
      acted: (action) => {
        world.note(`poolsync: ${action.type} ${action.pool} ${action.subject}: ${action.reason}`, action.type);
        events?.acted(action);
      },
      called: (call) => transcript.add(clock.now, 'call', call),
      failed: (condition) => events?.failed(condition),
    };
    for (const resource of this.#resources) this.#sync(resource);
    this.#reconciler = new Reconciler(scope, this, runtime, reporter);
    if (followingResources(scope.config).length > 0) {
      const leader = () => (this.isStandby ? undefined : this.#reconciler.observer);
      const parts = { scope, leader, cluster: this, announcements: this, endpoints: this, reporter };
      this.#follower = new Follower({ ...parts, runtime: { ...runtime, wake: () => this.#followIn(0) } });
    }
    this.wake();
    const resync = () => this.isAlive && (this.#reconciler.observer.resync(), clock.after(RESYNC_MS, resync));
    resync();
  }

  records<T>(resource: Resource<T>) {
    return [...this.#views.get(resource)!.values()].map(({ record }) => record as T);
  }

  staleness() {
    return this.#world.clock.now < this.brokenUntil ? 'the watch is broken' : undefined;
  }

  async refresh(only?: Resource) {
    await this.#travel();
    if (this.#world.chance('kubernetes error')) throw new KubeError('unavailable', 503);
    for (const resource of only ? [only] : this.#resources) this.#sync(resource);
    if (!only) this.listedAt = this.#world.clock.now;
    await this.#travel();
  }

  async write(write: Write) {
    if (write.isDryRun) return;
    const world = this.#world;
    transcript.add(world.clock.now, 'write', write);
    await this.#travel();
    await this.#mayCrash();
    const isPool = write.kind.plural.endsWith('pools');
    if (world.chance('kubernetes error') || (isPool && world.isOn('webhook down'))) throw new KubeError('failed', 500);
    world.audit.write(write, this);
    await this.#mayCrash();
    await this.#travel();
    if (world.chance('kubernetes reply lost')) throw new KubeError('no answer');
    // Only the object that was written is seen at once; the rest of its kind comes by the watch.
    for (const resource of this.#resources) if (resource.plural === write.kind.plural) this.#sync(resource, write.name);
  }

  /** The watch delivers late, and merges what happens meanwhile. */
  changed(plural: string) {
    const { clock, random } = this.#world;
    const deliver = () => {
      const blockedUntil = Math.max(this.hungUntil.get(plural) ?? 0, this.brokenUntil);
      if (!this.isAlive) return;
      if (clock.now < blockedUntil) return void clock.after(blockedUntil - clock.now, deliver);
      for (const resource of this.#resources) if (resource.plural === plural) this.#sync(resource);
    };
    clock.after(1 + random(30), deliver);
  }

  breakWatches(ms: number) {
    this.brokenUntil = this.#world.clock.now + ms;
    this.#world.clock.after(ms, () => {
      for (const resource of this.#resources) this.#sync(resource);
      this.wake();
    });
  }

  wake() {
    this.#followIn(0);
    if (this.#isDirty || !this.isAlive) return;
    this.#isDirty = true;
    if (!this.#isPassing) this.#passIn(10);
  }

  #followIn(ms: number) {
    const { clock } = this.#world;
    const at = clock.now + Math.max(10, ms);
    if (!this.#follower || !this.isAlive || at >= this.#following.at) return;
    this.#following.cancel();
    const cancel = clock.after(at - clock.now, () => {
      this.#following.at = Infinity;
      this.#followIn(this.#follower!.pass().wakeAt - clock.now);
    });
    this.#following = { at, cancel };
  }

  #passIn(ms: number) {
    this.#cancelTimer();
    if (ms === Infinity) return;
    this.#cancelTimer = this.#world.clock.after(Math.max(10, ms), async () => {
      if (!this.isAlive) return;
      [this.#isDirty, this.#isPassing] = [false, true];
      const { wakeAt } = await this.#reconciler.pass().catch((error) => (this.#world.audit.fail(error.stack), never));
      this.#isPassing = false;
      this.#passIn(this.#isDirty ? 0 : wakeAt - this.#world.clock.now);
    });
  }

  #sync(resource: Resource, onlyName?: string) {
    const { store, clock } = this.#world;
    const before = this.#views.get(resource) ?? new Map();
    const view = new Map(onlyName === undefined ? [] : before);
    if (onlyName !== undefined) view.delete(onlyName);
    let hasChanged = false;
    for (const object of store.list(resource.plural)) {
      const { name, uid } = object.metadata;
      if ((resource.name ?? name) !== name || (onlyName ?? name) !== name) continue;
      const old = before.get(name)?.object.metadata.uid === uid ? before.get(name) : undefined;
      const record = old?.object === object ? old.record : resource.read(object, old?.record, clock.now);
      hasChanged ||= !isDeepStrictEqual(record, old?.record);
      view.set(name, { object, record });
    }
    this.#views.set(resource, view);
    if (hasChanged || view.size !== before.size) this.wake();
  }

  async #travel(longestMs = 40) {
    await this.#world.clock.sleep(1 + this.#world.random(longestMs));
    if (!this.isAlive) await never;
  }

  async #mayCrash() {
    const { ambush, random } = this.#world;
    if (ambush && random(3) === 0) {
      this.#world.ambush = undefined;
      ambush();
    }
    if (this.#world.chance('crash')) this.#world.crash(this);
    if (!this.isAlive) await never;
  }

  async callProvider<T>(isWrite: boolean, work: () => T) {
    const world = this.#world;
    const { clock, random } = world;
    if (isWrite) await this.#mayCrash();
    world.providerCalls++;
    world.callsUnderWay++;
    // Once it is sent, a request takes effect even if its sender dies.
    await clock.sleep(1 + random(600));
    world.callsUnderWay--;
    if (world.isOn('provider down')) throw new ProviderError(isWrite && random(2) ? 'unclear' : 'unavailable', '500');
    if (world.chance('rate limit')) throw new ProviderError('unavailable', '429', 5000);
    const result = work();
    if (isWrite) await this.#mayCrash();
    await this.#travel(300);
    if (isWrite && world.chance('provider reply lost')) throw new ProviderError('unclear', 'no answer');
    return result;
  }

  #api(): ProviderApi {
    const world = this.#world;
    const { vendor, audit } = world;
    const call = this.callProvider.bind(this);
    return {
      requireCredentials: () => {},
      list: () => call(false, () => vendor.list()),
      get: (id) => call(false, () => vendor.blocks.get(id)),
      order: (order) =>
        call(true, () => {
          if (world.isOn('out of stock')) throw new ProviderError('exhausted', 'out of stock');
          audit.order(order, this);
          return vendor.create(order.size, order.owner);
        }),
      attach: ({ id }) =>
        call(true, () => {
          const block = audit.touch(id);
          if (!block) throw new ProviderError('refused', 'no such block');
          return block.state === 'unattached' ? vendor.set({ ...block, state: 'ready' }) : block;
        }),
      release: ({ id }) =>
        call(true, () => {
          if (vendor.blocks.get(id)?.server !== undefined) {
            vendor.set({ ...audit.touch(id)!, server: undefined });
            return 'detaching';
          }
          const block = audit.release(id);
          if (block?.state === 'ready' && vendor.attaches) {
            vendor.set({ ...block, state: 'unattached' });
            return 'detaching';
          }
          vendor.remove(id);
          return 'released';
        }),
      retag: () => Promise.reject(new Error('the controller never retags')),
    };
  }
}
