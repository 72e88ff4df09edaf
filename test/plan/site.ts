// A cluster in memory whose config is edited while poolsync runs: the real reconciler and a stand-in allocator, on a
// virtual clock and without faults.
import { formatAddress } from '../../src/addresses/address.ts';
import { formatRange } from '../../src/addresses/range.ts';
import { readConfig } from '../../src/config/config.ts';
import type { Write } from '../../src/kube/cluster.ts';
import type { Plan } from '../../src/plan/plan.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import { Balanced } from '../simulation/balanced.ts';
import { Vendor } from '../simulation/vendor.ts';
import type { Json } from '../support/api.ts';

export type TargetType = 'metallb' | 'kube-vip';

/** The pool is `global` on both targets. A provider whose name begins with `paid` is the vendor; `lan` is 10.0.0.0/24. */
export class Site extends Balanced {
  readonly target: TargetType;
  readonly vendor = new Vendor(this.clock);
  readonly audit = {
    write: (write: Write) => this.store.write(write),
    order: () => {},
    touch: (id: string) => this.vendor.blocks.get(id),
    release: (id: string) => this.vendor.blocks.get(id),
    fail: (message: string) => void this.#failures.push(message),
  };
  plan!: Plan;
  #settings: Json;
  #failures: string[] = [];
  #firstAddresses = new Map<string, string>();

  constructor(target: TargetType, seed = 1) {
    super(seed);
    this.target = target;
  }

  config(api: ProviderApi) {
    const { pools, providers } = this.#settings;
    const document = {
      target: { type: this.target },
      providers,
      pools: pools.map((pool) => ({ ...pool, adoptTags: [] })),
      releaseGrace: '10s',
    };
    const config = readConfig(document, 'a test', {});
    const paid = { source: 'vendor', offer: this.vendor.offer, api };
    const entries = [...config.providers].map(([name, each]) => [name, name.startsWith('paid') ? paid : each] as const);
    // The vendor is read as a static provider, which would refuse adoptTags.
    const adopting = config.pools.map((pool, index) => ({ ...pool, adoptTags: pools[index].adoptTags }));
    return { ...config, pools: adopting, providers: new Map(entries) };
  }

  planned(plan: Plan) {
    this.plan = plan;
  }

  /** Every test holds poolsync to this: a Service keeps the first address that it gets. */
  servicesChanged() {
    for (const { metadata } of this.store.list('services')) {
      const [address, first] = [this.addressOf(metadata.name), this.#firstAddresses.get(metadata.uid)];
      if (first && address !== first) this.#failures.push(`${metadata.name} was moved from ${first}`);
      if (address) this.#firstAddresses.set(metadata.uid, address);
    }
  }

  /** Starts poolsync afresh under these settings, as a reload does. */
  async configure(pools: Json, lan: Json = {}, paid = 'paid') {
    this.#settings = {
      pools: [pools].flat().map((pool) => ({ name: 'global', provider: 'lan', releaseAfter: '1m', ...pool })),
      providers: { lan: { ranges: '10.0.0.0/24', ...lan }, [paid]: { ranges: '198.18.0.0/15' } },
    };
    for (const replica of this.replicas) replica.isAlive = false;
    this.replicas.clear();
    this.startReplica();
    await this.pass(5);
  }

  pass(seconds: number) {
    return this.clock.advance(seconds * 1000, () => {
      if (this.#failures.length > 0) throw new Error([...this.#failures, ...this.log].join('\n'));
    });
  }

  create(name: string, { ip, port = 80, namespace = 'default', annotations }: Json = {}) {
    const spec = { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ipFamilies: ['IPv4'], loadBalancerIP: ip };
    const ports = [{ port, protocol: 'TCP' }];
    this.store.put('services', { metadata: { name, namespace, annotations }, spec: { ...spec, ports } });
  }

  /** Resolves to the address that the new Service has a little later, if any. */
  async serve(name: string, options: Json = {}) {
    this.create(name, options);
    await this.pass(15);
    return this.addressOf(name);
  }

  async remove(...names: string[]) {
    for (const name of names) this.store.delete('services', name);
    await this.pass(5);
  }

  addressOf(name: string) {
    return this.heldBy(this.store.get('services', name)).map(formatAddress).join() || undefined;
  }

  /** A pool that somebody else made. */
  putPool(addresses: string[], { spec, ...metadata }: Json = {}) {
    if (this.target === 'metallb')
      this.store.put('ipaddresspools', { metadata: { name: 'global', ...metadata }, spec: { addresses, ...spec } });
    else
      this.store.put('configmaps', {
        metadata: { name: 'kubevip', ...metadata },
        data: { 'range-global': addresses.join() },
      });
  }

  get object() {
    return this.store.get('ipaddresspools', 'global') ?? this.store.get('configmaps', 'kubevip');
  }

  get listed() {
    return this.entries().map(formatRange);
  }

  /** Each block's state, by its CIDR. */
  get blocks() {
    return Object.fromEntries(this.ledger().flatMap(({ blocks }) => blocks.map(({ cidr, state }) => [cidr, state])));
  }

  get problems() {
    return [...this.plan.conditions, ...this.plan.waiting].map(({ reason, message }) => `${reason}: ${message}`);
  }
}
