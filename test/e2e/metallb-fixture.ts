// One cluster for a test file, emptied between tests, and the phrases that the MetalLB tests share.
import { afterAll, afterEach, beforeAll, expect, onTestFinished } from 'vitest';
import type { Json } from '../support/api.ts';
import { startCluster, type Cluster, type ClusterOptions, type ServiceOptions } from '../support/cluster.ts';
import { startEquinixMetal, type EquinixControls } from '../support/providers/equinix-metal.ts';
import { eventually, sleep } from '../support/wait.ts';

export let cluster: Cluster;

export function useCluster(options?: ClusterOptions) {
  beforeAll(async () => void (cluster = await startCluster(options)));
  afterEach(() => cluster.reset());
  afterAll(() => cluster?.stop());
}

export const LAN = { type: 'static', ranges: ['192.0.2.64-192.0.2.255', 'fd00:17::/64'] };
export const LAN_IPV4 = { type: 'static', ranges: ['192.0.2.64-192.0.2.255'] };

/** A config whose pools are named `main` and draw on `lan`, unless they say otherwise. */
export const lanConfig = (pools: Json[] = [{}], lan: Json = LAN) => ({
  providers: { lan },
  pools: pools.map((pool) => ({ name: 'main', provider: 'lan', ...pool })),
});

/** The simulator, and a config in which the pool `main` draws on it. */
export async function useMetal(pool: Json = {}, controls: Partial<EquinixControls> = {}) {
  const metal = await startEquinixMetal(controls);
  onTestFinished(metal.stop);
  const config = { providers: { metal: metal.settings }, pools: [{ name: 'main', provider: 'metal', ...pool }] };
  return {
    ...metal,
    config,
    start: (more: Json = {}) => cluster.poolsync({ ...config, ...more }, { env: metal.env }),
    orders: () => metal.requests.filter(({ isCreate }) => isCreate),
    sizes: () => metal.blocks().map(({ size }) => size),
  };
}

/** Options for a Service with MetalLB's annotations. */
export function asking({ ip, pool, key, ...options }: ServiceOptions & { ip?: string; pool?: string; key?: string }) {
  const annotations: Json = {
    'metallb.io/loadBalancerIPs': ip,
    'metallb.io/address-pool': pool,
    'metallb.io/allow-shared-ip': key,
    ...options.annotations,
  };
  return { ...options, annotations };
}

export const numbered = (count: number, prefix = 'web') => Array.from({ length: count }, (_, n) => `${prefix}-${n}`);
export const createAll = (names: string[], options: (index: number) => ServiceOptions = () => ({})) =>
  Promise.all(names.map((name, index) => cluster.createService(name, options(index))));

/** Waits until each has an address, and returns the distinct ones. */
export async function served(...names: string[]) {
  const addresses: string[] = [];
  for (const name of names) addresses.push(...(await cluster.waitForAddresses(name)));
  return [...new Set(addresses)];
}

export async function serve(name: string, options?: ServiceOptions) {
  await cluster.createService(name, options);
  return served(name);
}

export const entries = async (pool = 'main') => (await cluster.pool(pool))?.spec.addresses;
export const expectEntries = (expected: string[], pool = 'main') =>
  eventually(async () => expect(await entries(pool)).toEqual(expected));

/** Waits for poolsync's warning with this reason on the object with this name, and returns its message. */
export const warning = (name: string, reason: string): Promise<string> =>
  eventually(async () => {
    const warnings = (await cluster.events(name)).filter(({ type }) => type === 'Warning');
    expect(warnings.map((event) => event.reason)).toContain(reason);
    return warnings.findLast((event) => event.reason === reason).message;
  });

/** Long enough for several passes, to show that nothing more happens. */
export const aMoment = () => sleep(250);

/** Runs `run --once`, after which nothing more is on its way. */
export async function runOnce(config: Json, env?: Json) {
  const { code, stdout, stderr } = await cluster.cli(['run', '--once'], { config, env });
  expect(code, stdout + stderr).toBe(0);
}
