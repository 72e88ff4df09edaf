// The config by which `status`, `usage` and `doctor` read the cluster, even if the controller's own is out of reach.
import { type Config, readConfig } from '../../config/config.ts';
import { findConfigMap, ifReachable } from '../../config/installed.ts';
import { UsageError } from '../../core/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { readStatusObject, STATUS_NAME } from '../../report/published-status.ts';
import type { Setup } from '../inspection.ts';

export interface ConfigAtHand {
  readonly config: Config;
  /** Whether it stands in for one that was not found or cannot be used. Then only its target can be relied on. */
  readonly isStandIn: boolean;
  /** What is wrong with the installed config. */
  readonly fault?: UsageError;
}

/** `callsProviders` is false for a command that sends no credential anywhere. */
export async function configAtHand({ source, client }: Setup, callsProviders: boolean): Promise<ConfigAtHand> {
  let config: Config;
  try {
    config = callsProviders ? await source.load() : source.parse(await source.read());
  } catch (error) {
    // The controller goes on under its last good config, and has published what that says.
    const running = error instanceof UsageError && source.isInstalled && (await findController(client()));
    if (!running) throw error;
    return { config: running, isStandIn: true, fault: error };
  }
  if (!source.isImplied) return { config, isStandIn: false };
  const running = await ifReachable(client, findController);
  if (!running) return { config, isStandIn: config.providers.size === 0 };
  return { config: { ...config, target: running.target, leaderElection: running.leaderElection }, isStandIn: true };
}

/** A config with the target of the controller that has left its status in the cluster. */
async function findController(client: KubeClient): Promise<Config | undefined> {
  const published = await findConfigMap(client, STATUS_NAME);
  const status = published && readStatusObject(published.object).status;
  return status && readConfig({ target: status.target, leaderElection: status.leaderElection }, STATUS_NAME, {});
}
