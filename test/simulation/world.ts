// A cluster, its allocator, a provider and some poolsync processes, all on a virtual clock and drawn from one seed.
import { parseRange } from '../../src/addresses/range.ts';
import { type Config, readConfig } from '../../src/config/config.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import { Audit } from './audit.ts';
import { Balanced } from './balanced.ts';
import { BlindSpots } from './blind-spots.ts';
import { Liar } from './liar.ts';
import type { Replica } from './replica.ts';
import type { SecondInstall } from './second-install.ts';
import { Speakers } from './speakers.ts';
import { CLUSTER_ID } from './stage.ts';
import { DrainAudit } from './drain-audit.ts';
import { Edits, OFFICE } from './edits.ts';
import { Vendor } from './vendor.ts';

export const ORDER_WINDOW_MS = 20_000;
const HAND_WRITTEN = '192.0.2.10-192.0.2.11';

const selecting = (namespace: string) => ({
  serviceSelector: { matchLabels: { 'io.kubernetes.service.namespace': namespace } },
});
/** What keeps other Services out of the paid pool. */
const ONLY_FOR_PAID = { metallb: { autoAssign: false }, cilium: selecting('paid') };

export class World extends Balanced {
  readonly audit = new Audit(this);
  readonly drains = new DrainAudit(this);
  readonly edits = new Edits();
  readonly blindSpots = new BlindSpots(this);
  readonly vendor;
  /** In one history of five, the provider is a plug-in, which lies at times. */
  readonly liar: Liar | undefined;
  readonly target;
  /** In one history of five, the provider sells single addresses that must follow their announcers. */
  readonly speakers: Speakers | undefined;
  readonly settings;
  /** Grown from the provider, for Services in the namespace `paid`. The other pool is carved from static ranges. */
  readonly paidPool = 'paid';
  readonly isAnnotated;
  readonly handWritten = parseRange(HAND_WRITTEN)!;
  readonly neverOurs = new Set<string>();
  readonly adoptable: string | undefined;
  readonly orderWindow = `${ORDER_WINDOW_MS}ms`;
  secondInstall: SecondInstall | undefined;
  passes = 0;
  #config: Config | undefined;

  constructor(seed: number) {
    super(seed);
    const { random } = this;
    const drawn = this.pick(['metallb', 'metallb', 'kube-vip']);
    this.target = drawn === 'metallb' && seed % 3 === 2 ? 'cilium' : drawn;
    this.speakers = seed % 5 === 0 ? new Speakers(this) : undefined;
    const isPlugIn = seed % 5 === 1;
    const attaches = !isPlugIn && random(4) === 0;
    this.vendor = new Vendor(this.clock, this.speakers ? { largestBlock: 1 } : { attaches });
    this.liar = isPlugIn ? new Liar(this.vendor) : undefined;
    this.isAnnotated = random(3) === 0;
    this.settings = {
      minFree: this.pick([0, 0, 1, 3]),
      blockSize: this.speakers ? 1 : this.pick([1, 2, 4]),
      maxAddresses: this.pick([8, 16, 64]),
      releaseAfter: this.pick(['5s', '20s']),
      adoptTags: random(4) === 0 ? ['lb'] : [],
    };
    for (const owner of [undefined, { cluster: 'another-cluster', pool: this.paidPool, order: 'order1' }]) {
      this.neverOurs.add(this.vendor.create(8, owner).id);
    }
    if (this.settings.adoptTags.length > 0)
      this.adoptable = this.vendor.create(this.vendor.offer.smallestBlock, undefined, ['lb']).id;
    this.clock.now += ORDER_WINDOW_MS;
    if (this.isAnnotated) this.resetPool();
  }

  get poolPlural() {
    return this.target === 'cilium' ? 'ciliumloadbalancerippools' : 'ipaddresspools';
  }

  servicesChanged() {
    this.audit.servicesChanged();
    this.speakers?.servicesChanged();
    this.drains.servicesChanged();
  }

  override poolsChanged() {
    this.drains.poolsChanged();
  }

  /** Every process stops, and the next one reads the config as `edits` has it. */
  reload() {
    this.#config = undefined;
    this.badEditSince = undefined;
    for (const replica of [...this.replicas, ...this.standbys]) this.crash(replica);
  }

  planned() {
    this.passes++;
  }

  ourBlocks() {
    return [...this.vendor.blocks.values()].filter(
      ({ id, owner }) => owner?.cluster === CLUSTER_ID && !this.neverOurs.has(id),
    );
  }

  setBadEdit(isBad: boolean) {
    this.badEditSince = isBad ? (this.badEditSince ?? this.clock.now) : undefined;
    for (const replica of this.replicas) replica.wake();
  }

  config(honest: ProviderApi, replica: Replica) {
    const api = this.blindSpots.watching(this.liar?.inFrontOf(honest) ?? honest, replica);
    const isCilium = this.target === 'cilium';
    const { provider, retire, removed } = this.edits;
    const paid = { name: this.paidPool, provider, retire: retire.paid, ...this.settings, adoptTags: [] };
    const lan = {
      name: this.target === 'kube-vip' ? 'global' : 'lan',
      provider: 'lan',
      releaseAfter: '10s',
      retire: retire.lan,
    };
    const config = (this.#config ??= readConfig(
      {
        target: { type: this.target },
        providers: {
          lan: this.edits.lan,
          office: { ranges: OFFICE },
          vendor: { ranges: '10.9.0.0/24' },
        },
        pools: [
          { ...paid, ...(!this.isAnnotated && ONLY_FOR_PAID[this.target]) },
          { ...lan, ...(isCilium && selecting('default')) },
        ].filter((pool) => !removed.has(pool.name === this.paidPool ? 'paid' : 'lan')),
        releaseGrace: '10s',
        orderWindow: this.orderWindow,
      },
      'the simulation',
      {},
    ));
    return {
      ...config,
      pools: config.pools.map((pool) =>
        pool.provider === 'vendor' ? { ...pool, adoptTags: this.settings.adoptTags } : pool,
      ),
      providers: new Map([
        ...config.providers,
        [
          'vendor',
          {
            source: 'vendor',
            offer: this.vendor.offer,
            api,
            isPlugIn: !!this.liar,
            router: this.speakers?.router(replica),
          },
        ],
      ]),
    };
  }

  /** What a GitOps tool does: back to what the user wrote, or to nothing. */
  resetPool() {
    const { store, poolPlural } = this;
    if (this.target === 'kube-vip') {
      store.delete('configmaps', 'kubevip');
      if (this.isAnnotated)
        store.put('configmaps', { metadata: { name: 'kubevip' }, data: { 'range-paid': HAND_WRITTEN } });
    } else if (this.isAnnotated) {
      const metadata = { name: this.paidPool, annotations: { 'poolsync.io/provider': 'vendor' } };
      const [start, stop] = HAND_WRITTEN.split('-');
      const entries = this.target === 'cilium' ? { blocks: [{ start, stop }] } : { addresses: [HAND_WRITTEN] };
      const spec = { ...entries, ...ONLY_FOR_PAID[this.target] };
      store.put(poolPlural, { metadata: store.get(poolPlural, this.paidPool)?.metadata ?? metadata, spec });
    } else {
      store.delete(poolPlural, this.paidPool);
    }
  }
}
