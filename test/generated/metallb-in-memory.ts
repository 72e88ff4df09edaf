// Runs generated clusters through the real planner and executor on a virtual clock. It is far quicker than a cluster,
// and draws its timing from the seed, so it finds rare interleavings and repeats them.
import { readConfig } from '../../src/config/config.ts';
import type { Write } from '../../src/kube/cluster.ts';
import type { Plan } from '../../src/plan/plan.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import { Stage } from '../simulation/stage.ts';
import { Vendor } from '../simulation/vendor.ts';
import { allocateMetalLb, loadPools } from '../support/allocators/metallb-rules.ts';
import type { Json } from '../support/api.ts';
import { serviceManifest } from '../support/cluster.ts';
import { annotationsFor, type Case, configFor, NAMESPACES } from './metallb-case.ts';
import * as oracle from './metallb-oracle.ts';
import { Recording, tally, verdictOn } from './metallb-record.ts';

/** Longer than poolsync holds a fixed address back from its rivals, and then its pool. */
const SETTLE_MS = 25_000;
/** Enough for a few rounds of orders, and well short of the time for which a fixed address is held back. */
const HEAD_START_MS = 3000;
const CLUSTER_IPS = { IPv4: '10.96.0.9', IPv6: 'fd00:96::9' };

/** Without what is undefined, as the API server stores it. */
const stored = (object: Json) => JSON.parse(JSON.stringify(object));

class Rehearsal extends Stage {
  readonly vendor = new Vendor(this.clock);
  readonly recording = new Recording({ isRealMetalLb: false });
  readonly crashes: string[] = [];
  readonly audit = {
    write: (write: Write) => this.store.write(write),
    order: () => {},
    touch: (id: string) => this.vendor.blocks.get(id),
    release: (id: string) => this.vendor.blocks.get(id),
    fail: (message: string) => void this.crashes.push(message),
  };
  readonly #generated: Case;
  /** The longest pause between two new Services, and between two of MetalLB's writes. */
  readonly #arrivalMs = this.pick([5, 30, 200]);
  readonly #allocationMs = this.pick([5, 30, 200]);
  #isAllocating = false;

  constructor(generated: Case) {
    super(generated.seed);
    this.#generated = generated;
    this.store.onChange = (plural, current, previous) => this.#changed(plural, current, previous);
    for (const [name, labels] of Object.entries(NAMESPACES))
      this.store.put('namespaces', { metadata: { name, labels } });
    for (const pool of generated.pools.filter(({ kind }) => kind !== 'declared')) {
      const metadata = { name: pool.name, annotations: annotationsFor(pool) };
      this.store.put('ipaddresspools', stored({ metadata, spec: { addresses: pool.handWritten, ...pool.spec } }));
    }
  }

  config(api: ProviderApi) {
    const config = readConfig(stored(configFor(this.#generated, { ranges: '198.18.0.0/15' })), 'a generated case', {});
    const metal = { source: 'metal', offer: this.vendor.offer, api };
    return { ...config, providers: new Map([...config.providers, ['metal', metal]]) };
  }

  planned({ waiting }: Plan) {
    for (const { service, severity } of waiting) if (severity !== 'info') this.recording.explained.add(service.uid);
  }

  state(): oracle.State {
    const { store, recording } = this;
    return { services: store.list('services'), pools: store.list('ipaddresspools'), blocks: recording.blocks() };
  }

  async arrive({ services }: Case['waves'][number]) {
    for (const service of services) {
      const manifest = serviceManifest(service.name, service);
      const families = new Set([...service.families!, ...(service.policy === 'SingleStack' ? [] : ['IPv4', 'IPv6'])]);
      const clusterIPs = [...families].map((family) => CLUSTER_IPS[family]);
      const spec = { ...manifest.spec, ipFamilies: [...families], clusterIPs };
      this.store.put('services', stored({ ...manifest, spec, status: { loadBalancer: {} } }));
      await this.clock.advance(this.random(this.#arrivalMs), () => {});
    }
  }

  async settle() {
    await this.clock.advance(SETTLE_MS, () => {});
    return [...this.crashes, ...oracle.outstanding(this.#generated, this.state(), this.recording.explained)];
  }

  #changed(plural: string, current: Json, previous: Json) {
    if (plural === 'configmaps') this.recording.ledger(current);
    if (plural === 'ipaddresspools') this.recording.pool(current, previous);
    if (plural === 'services') {
      this.recording.service(current, previous);
      this.note(`${current.metadata.name} ${previous ? `gets ${oracle.shownBy(current)}` : 'is created'}`);
    }
    for (const replica of this.replicas) replica.changed(plural);
    this.#allocateSoon();
  }

  #allocateSoon() {
    if (this.#isAllocating) return;
    this.#isAllocating = true;
    this.clock.after(1 + this.random(this.#allocationMs), () => this.#allocate());
  }

  /** One Service at a time, as MetalLB does, so that poolsync also sees the states in between. */
  #allocate() {
    const { store } = this;
    this.#isAllocating = false;
    if (this.isOn('allocator down')) return this.#allocateSoon();
    const [change] = allocateMetalLb({
      services: store.list('services'),
      pools: loadPools(store.list('ipaddresspools')) ?? [],
      namespaces: store.list('namespaces'),
      seed: this.random(1000),
    }).changes;
    if (change) store.merge('services', change.service.metadata.name, change.patch);
  }
}

export async function runCase(generated: Case) {
  const rehearsal = new Rehearsal(generated);
  await rehearsal.arrive(generated.waves[0]!);
  rehearsal.startReplica();
  return finish(rehearsal, generated);
}

/** MetalLB starts late, so what poolsync does about the first wave does not depend on timing. */
export async function runWithHeadStart(generated: Case) {
  const rehearsal = new Rehearsal(generated);
  rehearsal.outages.set('allocator down', Infinity);
  await rehearsal.arrive(generated.waves[0]!);
  rehearsal.startReplica();
  await rehearsal.clock.advance(HEAD_START_MS, () => {});
  const beforeMetalLb = rehearsal.state();
  rehearsal.outages.clear();
  return { ...(await finish(rehearsal, generated)), beforeMetalLb, atEnd: rehearsal.state() };
}

async function finish(rehearsal: Rehearsal, generated: Case) {
  const todo: string[] = [];
  for (const wave of generated.waves.slice(1)) {
    if (wave.afterSettling) todo.push(...(await rehearsal.settle()));
    await rehearsal.arrive(wave);
  }
  todo.push(...(await rehearsal.settle()));
  const bought = [...rehearsal.vendor.blocks.values()].map(({ cidr }) => cidr!);
  return verdictOn(generated, rehearsal.recording, { state: rehearsal.state(), todo, bought, log: rehearsal.log });
}

export const runCases = (which: { cases: number; seed: number }) => tally(which, '--target metallb-in-memory', runCase);
