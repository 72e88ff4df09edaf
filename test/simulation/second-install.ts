// Another poolsync in the same cluster, with the same provider account and pool name, and a namespace of its own.
import { overlaps } from '../../src/addresses/range.ts';
import { readConfig } from '../../src/config/config.ts';
import type { Write } from '../../src/kube/cluster.ts';
import type { Order, ProviderApi } from '../../src/providers/contract.ts';
import { Balanced } from './balanced.ts';
import type { World } from './world.ts';

export class SecondInstall extends Balanced {
  readonly target;
  readonly vendor;
  readonly #world: World;
  readonly #orders = new Set<string>();
  #minFree = 0;

  readonly audit = {
    fail: (message: string) => this.#world.audit.fail(`the second install: ${message}`),
    write: (write: Write) => {
      this.store.write(write);
      for (const { id, cidr } of this.vendor.blocks.values())
        if (this.entries().some((entry) => overlaps(entry, cidr!))) this.audit.touch(id);
    },
    order: ({ owner }: Order) => {
      this.#orders.add(owner.order);
      this.#world.neverOurs.add(this.vendor.nextId);
    },
    touch: (id: string) => {
      const block = this.vendor.blocks.get(id);
      if (block && !this.#orders.has(block.owner?.order ?? '')) this.audit.fail(`used somebody else's ${id}`);
      return block;
    },
    release: (id: string) => this.audit.touch(id),
  };

  constructor(world: World) {
    super(world.random(1_000_000), world.clock);
    this.#world = world;
    this.target = world.target;
    this.vendor = world.vendor;
  }

  /** It has no Services, so it orders and releases by its minFree. */
  restart() {
    this.#minFree = this.pick([0, 1, 3]);
    if (this.random(2)) this.store.delete('configmaps', 'poolsync-ledger');
    if (this.replicas.size === 0) this.startReplica();
    else for (const replica of this.replicas) this.crash(replica);
  }

  config(api: ProviderApi) {
    const { paidPool, orderWindow } = this.#world;
    const document = {
      target: {
        type: this.target,
        namespace: 'second',
        ...(this.target !== 'cilium' && { loadBalancerClass: 'second' }),
      },
      providers: { vendor: { ranges: '10.9.0.0/24' } },
      pools: [{ name: paidPool, provider: 'vendor', minFree: this.#minFree, releaseAfter: '5s' }],
      releaseGrace: '1s',
      orderWindow,
    };
    const providers = new Map([['vendor', { source: 'vendor', offer: this.vendor.offer, api }]]);
    return { ...readConfig(document, 'the second install', {}), providers };
  }

  planned() {}
  servicesChanged() {}
}
