// A Cilium cluster in memory, with short ways to write its Services and pools.
import { formatRange } from '../../../src/addresses/range.ts';
import { Site } from '../../plan/site.ts';
import type { Json } from '../../support/api.ts';

const POOLS = 'ciliumloadbalancerippools';
export const LAN = { ranges: '10.0.0.16/28' };
export const DUAL = { ranges: ['10.0.0.16/28', 'fd00:17::/64'] };

export class CiliumSite extends Site {
  constructor() {
    super('cilium');
  }

  /** Does not wait. `ips`, `key` and `consent` are Cilium's annotations. */
  add(
    name: string,
    { ips, key, consent, ports = [80], policy, namespace = 'default', labels, status, ...more }: Json = {},
  ) {
    const given = {
      'lbipam.cilium.io/ips': ips,
      'lbipam.cilium.io/sharing-key': key,
      'lbipam.cilium.io/sharing-cross-namespace': consent,
      ...more.annotations,
    };
    const annotations = Object.fromEntries(Object.entries(given).filter(([, value]) => value !== undefined));
    const spec = {
      type: 'LoadBalancer',
      clusterIPs: policy ? ['10.96.0.9', 'fd00:96::9'] : ['10.96.0.9'],
      ipFamilies: policy ? ['IPv4', 'IPv6'] : ['IPv4'],
      ipFamilyPolicy: policy,
      ports: ports.map((port: number) => ({ port, protocol: 'TCP' })),
      ...more.spec,
    };
    this.store.put('services', { metadata: { name, namespace, labels, annotations }, spec, status });
  }

  override async serve(name: string, options?: Json) {
    this.add(name, options);
    await this.pass(15);
    return this.addressOf(name);
  }

  /** A dual-stack Service gets its addresses one by one, so only losing one counts as a move. */
  override servicesChanged() {
    for (const service of this.store.list('services')) {
      const { uid, name } = service.metadata;
      const held = this.heldBy(service);
      if (this.#held.get(uid)?.some((address) => !held.includes(address))) this.audit.fail(`${name} was moved`);
      this.#held.set(uid, held);
    }
  }
  readonly #held = new Map<string, bigint[]>();

  userPool(spec: Json, metadata: Json = {}) {
    this.store.put(POOLS, { metadata: { name: 'global', ...metadata }, spec });
  }

  pool(name = 'global') {
    return this.store.get(POOLS, name);
  }

  get spelt() {
    return this.pool()?.spec.blocks.map(({ cidr, start, stop }: Json) => cidr ?? (stop ? `${start}-${stop}` : start));
  }

  get bought() {
    return [...this.vendor.blocks.values()].map(({ cidr }) => formatRange(cidr!));
  }

  /** How many addresses the ledger has. */
  get ordered() {
    return this.ledger().reduce((sum, { blocks }) => blocks.reduce((n: number, { size }: Json) => n + size, sum), 0);
  }
}

export async function siteWith(pools: Json = {}, lan: Json = LAN) {
  const site = new CiliumSite();
  await site.configure(
    [pools].flat().map((pool) => ({ blockSize: 1, ...pool })),
    lan,
  );
  return site;
}
