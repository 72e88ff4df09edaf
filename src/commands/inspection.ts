// What the commands start from: the config, one list of the cluster, and one list of each provider.
import type { Config } from '../config/config.ts';
import { NO_PROVIDER } from '../core/pool-settings.ts';
import { connect, type KubeClient } from '../kube/client.ts';
import { identify } from '../kube/identity.ts';
import type { ClusterChoice } from '../kube/kubeconfig.ts';
import { type Cache, listOnce } from '../kube/cache.ts';
import { ledgerIn } from '../ledger/store.ts';
import { LISTING } from '../providers/state.ts';
import type { Ledger } from '../ledger/types.ts';
import { ProviderWorker } from '../controller/provider-worker.ts';
import { type Runtime, systemRuntime } from '../controller/runtime.ts';
import { Observer } from '../controller/observer.ts';
import { type Scope, scopeOf } from '../controller/scope.ts';
import type { Reporter } from '../report/reporter.ts';
import { ConfigSource } from '../config/source.ts';

/** The flags that every command takes. */
export interface CommonOptions extends ClusterChoice {
  readonly config?: string;
}

export interface Setup {
  readonly source: ConfigSource;
  /** Connects on first use, so that a bad config is reported before a missing cluster. */
  readonly client: () => KubeClient;
}

/** A command lists in large pages, which saves CPU. The controller keeps to small ones, which save memory. */
export function setUp({ config, kubeconfig, context }: CommonOptions, isController = false): Setup {
  let connected: KubeClient | undefined;
  const client = (): KubeClient =>
    (connected ??= connect({ kubeconfig, context, pageSize: isController ? undefined : 500 }));
  return { source: new ConfigSource(config, client), client };
}

/** The cluster as it was listed once. Nothing watches it. */
export interface Inspection {
  readonly scope: Scope;
  readonly cache: Cache;
  readonly observer: Observer;
}

const ignore = (): void => undefined;
export const SILENT_REPORTER: Reporter = { planned: ignore, acted: ignore, called: ignore, failed: ignore };

export async function inspect(client: KubeClient, config: Config): Promise<Inspection> {
  const scope = scopeOf(config, await identify(client));
  const cache = await listOnce(client, scope.resources);
  const observer = new Observer(scope, cache, commandRuntime(false), SILENT_REPORTER);
  return { scope, cache, observer };
}

/** The stored ledger, or an empty one if it is missing or unreadable. */
export function ledgerOf({ observer }: Inspection): Ledger {
  return ledgerIn(observer.storedLedger()) ?? [];
}

/** The signal for a command's provider calls. Nothing cancels them: they end with the process. */
export const NEVER_ABORTED = new AbortController().signal;

export function commandRuntime(mayAct: boolean): Runtime {
  return { ...systemRuntime, mayAct: () => mayAct, signal: () => NEVER_ABORTED, wake: ignore };
}

/** Lists every provider once, without a cluster. The worker of a provider that fails has an `outage` and no `listing`. */
export async function listProviders(config: Config): Promise<ProviderWorker[]> {
  const { providers, pools } = config;
  const workers = [...providers]
    .filter(([name]) => name !== NO_PROVIDER)
    .map(([name, each]) => new ProviderWorker(name, each, config, commandRuntime(true), SILENT_REPORTER));
  const list = (worker: ProviderWorker): Promise<void> => {
    const adoptTags = pools.flatMap((pool) =>
      pool.provider === worker.name && pool.adoptTags?.length ? [pool.adoptTags] : [],
    );
    return worker.call({ type: 'list', provider: worker.name, subject: LISTING, adoptTags });
  };
  await Promise.all(workers.filter(({ provider }) => provider.api).map(list));
  return workers;
}
