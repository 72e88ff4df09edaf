// The same generated clusters on a virtual clock, with the real reconciler and the stand-in. It needs no API server.
import { readConfig } from '../../src/config/config.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import { formatAddress } from '../support/allocators/addresses.ts';
import type { Json } from '../support/api.ts';
import { serviceManifest } from '../support/cluster.ts';
import { CiliumSite } from '../targets/cilium/site.ts';
import { annotationsFor, type Case, configFor, generateCase, isManaged, RELEASE_AT_ONCE } from './cilium-case.ts';
import * as oracle from './cilium-oracle.ts';

const POOLS = 'ciliumloadbalancerippools';

class GeneratedSite extends CiliumSite {
  readonly moves = new oracle.Moves(() => this.clock.now);
  #before = new Map<string, Json>();

  constructor(readonly generated: Case) {
    super();
  }

  override config(api: ProviderApi) {
    const document = { ...configFor(this.generated, { ranges: '198.18.0.0/15' }), target: { type: 'cilium' } };
    const config = readConfig(document, 'a generated case', {});
    const paid = this.generated.pools.filter(({ ranges }) => !ranges);
    const vendors = paid.map(({ name }) => [name, { source: 'vendor', offer: this.vendor.offer, api }] as const);
    return { ...config, providers: new Map([...config.providers, ...vendors]) } as Json;
  }

  get state(): oracle.State {
    return {
      services: this.store.list('services'),
      pools: this.store.list(POOLS),
      blocks: oracle.blocksIn(this.ledger()),
    };
  }

  override servicesChanged() {
    for (const service of this.store.list('services')) {
      const { uid, name } = service.metadata;
      const before = this.#before.get(uid);
      this.#before.set(uid, service);
      if (before === service) continue;
      if (before) this.note(`${name} has ${oracle.heldBy(service).map(formatAddress)}`, 'status');
      this.moves.note(service, before, this.state);
    }
  }

  override poolsChanged() {
    for (const pool of this.store.list(POOLS)) {
      this.moves.notePool(pool, this.#before.get(pool.metadata.uid));
      this.#before.set(pool.metadata.uid, pool);
    }
  }

  async arrive(wave: number) {
    for (const { name, ...options } of this.generated.waves[wave]!) {
      const { metadata, spec } = serviceManifest(name, options);
      const ipFamilies = options.policy === 'SingleStack' ? (options.families ?? ['IPv4']) : ['IPv4', 'IPv6'];
      const clusterIPs = ipFamilies.map((family) => (family === 'IPv4' ? '10.96.0.9' : 'fd00:96::9'));
      this.store.put('services', { metadata, spec: { ...spec, ipFamilies, clusterIPs } });
      this.note(`${name} comes: ${JSON.stringify(options)}`, 'Service');
      await this.pass(this.random(50) / 1000);
    }
    await this.pass(40);
    const explained = this.plan.waiting.filter(({ severity }) => severity !== 'info');
    await this.expectNone(
      oracle.outstanding(this.generated, this.state, new Set(explained.map(({ service }) => service.uid))),
    );
  }

  expectNone(faults: string[]) {
    for (const fault of faults) this.audit.fail(fault);
    return this.pass(1);
  }
}

async function play(generated: Case) {
  const site = new GeneratedSite(generated);
  for (const pool of generated.pools.filter(({ kind }) => kind !== 'declared'))
    site.userPool({ ...pool.spec, blocks: pool.handWritten }, { name: pool.name, annotations: annotationsFor(pool) });
  site.note(JSON.stringify(generated.pools), 'pools');
  site.startReplica();
  for (const wave of [0, 1, 2]) {
    if (wave === 2) site.moves.beginRestart(site.state);
    if (wave === 2) site.restartAllocator();
    await site.arrive(wave);
    if (wave === 2) site.moves.endRestart();
    await site.expectNone(oracle.overbought(generated, site.state, site.moves.leftOver));
  }
  await site.remove(...generated.leaving.map(({ name }) => name));
  for (const { metadata } of site.state.pools.filter(({ metadata }) => isManaged(generated, metadata.name)))
    site.store.merge(POOLS, metadata.name, { metadata: { annotations: RELEASE_AT_ONCE } });
  await site.pass(30);
  await site.expectNone(oracle.idleBlocks(site.state));
  await site.arrive(3);
  await site.expectNone(site.moves.faults);
  return site.moves.excused;
}

export async function runCases({ cases, seed }: { cases: number; seed: number }) {
  const failures: string[] = [];
  const counts: Record<string, number> = { cases };
  for (let each = seed; each < seed + cases; each++) {
    try {
      for (const why of await play(generateCase(each))) counts[why] = (counts[why] ?? 0) + 1;
    } catch ({ message }: Json) {
      failures.push(`seed ${each}: ${cases > 1 ? message.split('\n')[0] : message}`);
    }
  }
  const repeat = 'npm run test:generated -- --target cilium-in-memory --cases 1 --seed SEED';
  if (failures.length > 0) throw new Error(`${failures.join('\n')}\nRepeat one with: ${repeat}`);
  return counts;
}
