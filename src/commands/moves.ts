// The moves that `run` would make now.
import { Following } from '../controller/following.ts';
import type { Action } from '../core/action.ts';
import type { KubeClient } from '../kube/client.ts';
import { commandRuntime, type Inspection, SILENT_REPORTER } from './inspection.ts';

/** Longer than a failing call is tried before it counts as a problem. */
const PATIENCE_MS = 15_000;

/** Undefined if no provider follows. The observer has listed the providers, and is told of the problems found. */
export async function previewMoves(
  client: KubeClient,
  { scope, cache, observer }: Inspection,
): Promise<Action[] | undefined> {
  const following = new Following(client, scope.config, () => undefined);
  if (!following.isOn) return undefined;
  const moves: Action[] = [];
  const reporter = { ...SILENT_REPORTER, acted: (action: Action) => void moves.push(action) };
  const parts = { scope, observer, cluster: cache, runtime: commandRuntime(true), reporter, dryRun: true };
  try {
    await following.watch();
    await following.run(parts, AbortSignal.timeout(PATIENCE_MS), true);
  } finally {
    following.stop();
  }
  return moves;
}
