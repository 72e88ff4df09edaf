// One look at the cluster, for the commands that report.
import type { Config } from '../config/config.ts';
import { connect, type KubeClient } from '../kube/client.ts';
import { identify } from '../kube/identity.ts';
import { Cache } from '../kube/cache.ts';
import { LISTING } from '../providers/state.ts';
import type { Ledger } from '../ledger/types.ts';
import type { Plan } from '../plan/plan.ts';
import { ProviderWorker } from '../controller/provider-worker.ts';
import { type Reporter, type Runtime, systemRuntime } from '../controller/runtime.ts';
import { type Scope, scopeOf, Observer } from '../controller/observer.ts';
import { ConfigSource } from '../config/source.ts';
import type { CommonOptions } from '../cli/options.ts';

export interface Setup {
  readonly source: ConfigSource;
  /** Connects on first use, so that a bad config is reported before a missing cluster. */
  readonly client: () => KubeClient;
}

export function setUp({ config, context }: CommonOptions): Setup {
  let connected: KubeClient | undefined;
  const client = (): KubeClient => (connected ??= connect({ context }));
  return { source: new ConfigSource(config, client), client };
}

export interface Inspection {
  readonly scope: Scope;
  readonly mirror: Cache;
  readonly survey: Observer;
}

const ignore = (): void => undefined;
const NOBODY: Reporter = { planned: ignore, acted: ignore, called: ignore, hindered: ignore };

export async function inspect(client: KubeClient, config: Config): Promise<Inspection> {
  const scope = scopeOf(config, await identify(client));
  const mirror = new Cache(client, scope.resources, { onChange: ignore, onTrouble: ignore });
  await mirror.load();
  return { scope, mirror, survey: new Observer(scope, mirror, runtimeOf(false), NOBODY) };
}

/** Empty if it is missing or unreadable. */
export function ledgerOf({ survey }: Inspection): Ledger {
  const stored = survey.storedLedger();
  return stored && stored.fault === undefined ? stored.ledger : [];
}

/** A command is never cut short: it ends with its process. */
export const NEVER_ABORTED = new AbortController().signal;

function runtimeOf(mayAct: boolean): Runtime {
  return { ...systemRuntime, mayAct: () => mayAct, signal: () => NEVER_ABORTED, wake: ignore };
}

/** Lists every provider once, without a cluster. One that fails has an `outage` and no `listing`. */
export async function listProviders({ providers, orderWindow, pools }: Config): Promise<ProviderWorker[]> {
  const desks = [...providers].map(
    ([name, each]) => new ProviderWorker(name, each, orderWindow, runtimeOf(true), NOBODY),
  );
  const list = (desk: ProviderWorker): Promise<void> => {
    const adoptTags = pools.flatMap((pool) =>
      pool.provider === desk.name && pool.adoptTags?.length ? [pool.adoptTags] : [],
    );
    return desk.call({ type: 'list', provider: desk.name, subject: LISTING, adoptTags });
  };
  await Promise.all(desks.filter(({ provider }) => provider.api).map(list));
  return desks;
}

/** The plan once the providers have answered all that the planner asks of them. Each is asked once. */
export async function informedPlan(survey: Observer): Promise<Plan> {
  const asked = new Set<string>();
  for (;;) {
    const plan = survey.plan();
    const calls = plan.calls.filter(({ provider, subject }) => !asked.has(`${provider} ${subject}`));
    for (const { provider, subject } of calls) asked.add(`${provider} ${subject}`);
    if ((await survey.read(calls)) === 0) return plan;
  }
}
