// A stage with a load balancer's allocator, which answers each change of a Service or pool a moment later.
import { parseAddress } from '../../src/addresses/address.ts';
import { parseRange } from '../../src/addresses/range.ts';
import { LbIpam } from '../support/allocators/cilium-rules.ts';
import { allocateKubeVip, type Attempts } from '../support/allocators/kube-vip-rules.ts';
import { allocateMetalLb, loadPools } from '../support/allocators/metallb-rules.ts';
import type { Json } from '../support/api.ts';
import type { Clock } from './clock.ts';
import { Stage } from './stage.ts';

export const POOL_PLURALS = ['ipaddresspools', 'ciliumloadbalancerippools'];

const parseEntries = (texts: string[]) => texts.filter(Boolean).map((text) => parseRange(text)!);

export abstract class Balanced extends Stage {
  abstract readonly target: string;
  /** Every text that the ledger has had, the newest last. */
  readonly backups: string[] = [];
  #attempts: Attempts | undefined;
  #lbIpam = new LbIpam();
  #cancelAllocation: (() => void) | undefined;
  #allocationAt = Infinity;

  constructor(seed: number, clock?: Clock) {
    super(seed, clock);
    this.store.onChange = (plural) => this.#changed(plural);
  }

  abstract servicesChanged(): void;

  poolsChanged() {}

  ledger(): Json[] {
    const text = this.store.get('configmaps', 'poolsync-ledger')?.data['ledger.json'];
    return text ? JSON.parse(text).pools : [];
  }

  /** Of all pools. */
  entries() {
    const values = Object.values<string>(this.store.get('configmaps', 'kubevip')?.data ?? {});
    const addresses = this.store.list('ipaddresspools').flatMap(({ spec }) => spec.addresses);
    const blocks = this.store.list('ciliumloadbalancerippools').flatMap(({ spec }) => spec.blocks ?? []);
    const spans = blocks.map(({ cidr, start, stop = start }) => cidr ?? `${start}-${stop}`);
    return parseEntries([...addresses, ...spans, ...values.flatMap((value) => value.split(','))]);
  }

  heldBy({ metadata, status }: Json): bigint[] {
    const texts =
      this.target !== 'kube-vip'
        ? (status?.loadBalancer?.ingress ?? []).map(({ ip }: Json) => ip)
        : (metadata.annotations?.['kube-vip.io/loadbalancerIPs']?.split(',') ?? []);
    return texts.filter(Boolean).map(parseAddress);
  }

  /** Only Cilium's remembers what it has given. */
  restartAllocator() {
    this.#lbIpam = new LbIpam(this.random(1000));
    this.allocateIn(1);
  }

  allocateIn(ms: number) {
    if (this.clock.now + ms >= this.#allocationAt) return;
    this.#cancelAllocation?.();
    this.#allocationAt = this.clock.now + ms;
    this.#cancelAllocation = this.clock.after(ms, () => this.#allocate());
  }

  #backUp() {
    const text = this.store.get('configmaps', 'poolsync-ledger')?.data['ledger.json'];
    if (text && text !== this.backups.at(-1)) this.backups.push(text);
  }

  #changed(plural: string) {
    if (plural === 'configmaps') this.#backUp();
    if (plural === 'services') this.servicesChanged();
    if (POOL_PLURALS.includes(plural)) this.poolsChanged();
    if (plural === 'services' || POOL_PLURALS.includes(plural)) this.allocateIn(1 + this.random(200));
    for (const replica of [...this.replicas, ...this.standbys]) replica.changed(plural);
  }

  #allocate() {
    const { store, clock } = this;
    this.#allocationAt = Infinity;
    if (this.isOn('allocator down')) return this.allocateIn(this.outages.get('allocator down')! - clock.now);
    const state = { services: store.list('services'), seed: this.random(1000) };
    let changes;
    if (this.target === 'metallb') {
      ({ changes } = allocateMetalLb({ ...state, pools: loadPools(store.list('ipaddresspools')) ?? [] }));
    } else if (this.target === 'cilium') {
      changes = this.#lbIpam.allocate(state.services, store.list('ciliumloadbalancerippools'));
    } else {
      const result = allocateKubeVip({
        ...state,
        configMap: store.get('configmaps', 'kubevip'),
        now: clock.now,
        attempts: this.#attempts,
      });
      ({ changes, attempts: this.#attempts } = result);
      this.allocateIn(result.nextRetryAt - clock.now);
    }
    for (const { service, patch } of changes) store.merge('services', service.metadata.name, patch);
  }
}
