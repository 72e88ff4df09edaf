// Carries a release out. As in the executor, the ledger goes first, conditionally, and the rest follows.
import { setTimeout as sleep } from 'node:timers/promises';
import { type Item, keyOf } from './inventory.ts';
import { failureOf, type Job, type Outcome, releaseStep } from './release.ts';
import { formatDuration } from '../../core/durations.ts';
import { messageOf } from '../../core/errors.ts';
import { KubeError } from '../../kube/cluster.ts';
import { ledgerWrite } from '../../ledger/store.ts';
import { isOwnedBy, providerOf } from '../../providers/state.ts';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { makeCalls, readBooks } from '../../cli/blocks-view.ts';
import type { Inspection } from '../inspection.ts';
import { remark } from '../../cli/output.ts';

const MOST_CONFLICTS = 20;
/** On top of the grace, for blocks that must detach first. */
const PATIENCE_MS = 600_000;
const OUT_OF_PATIENCE: Outcome = { result: 'failed', reason: 'it is taking too long. Run this again to finish' };

/** Outcomes by `keyOf`. */
export async function releaseOwn(
  inspection: Inspection,
  desks: readonly ProviderWorker[],
  job: Omit<Job, 'hasBegun'>,
): Promise<Map<string, Outcome>> {
  const { mirror, survey, scope } = inspection;
  const outcomes = new Map<string, Outcome>();
  const open = (): Item[] => job.items.filter((item) => !outcomes.has(keyOf(item)));
  const deadline = Date.now() + job.graceMs + PATIENCE_MS;
  let version = survey.storedLedger()?.version;
  let hasBegun = false;
  let conflicts = 0;
  let failure = OUT_OF_PATIENCE;
  do {
    try {
      await mirror.refresh();
      // Whoever else has written the ledger may have released what was last seen.
      if (survey.storedLedger()?.version !== version) for (const desk of desks) desk.distrust();
      const step = releaseStep(await readBooks(inspection, desks), { ...job, items: open(), hasBegun });
      const write = ledgerWrite(scope.config.target.namespace, survey.storedLedger(), step.ledger);
      if (write) await mirror.write(write);
      version = survey.storedLedger()?.version;
      hasBegun = true;
      for (const [key, outcome] of step.outcomes) if (outcome.result !== 'kept') outcomes.set(key, outcome);
      for (const { write } of step.changes.flatMap(({ steps }) => steps)) await mirror.write(write);
      for (const [key, outcome] of step.outcomes) outcomes.set(key, outcome);
      await makeCalls(desks, step.calls);
      conflicts = 0;
      if (step.changes.length + step.calls.length === 0 && open().length > 0) await waitUntil(step.wakeAt, deadline);
    } catch (error) {
      // A JSON patch whose condition fails is answered with 422.
      const isConflict = error instanceof KubeError && [404, 409, 422].includes(error.status ?? 0);
      if (isConflict && ++conflicts < MOST_CONFLICTS) continue;
      failure = { result: 'failed', reason: `${messageOf(error).replace(/\.$/, '')}. Run this again to finish` };
      break;
    }
  } while (open().length > 0 && Date.now() < deadline);
  for (const item of open()) outcomes.set(keyOf(item), failure);
  return outcomes;
}

/** Blocks of a cluster whose ledger is not at hand. `objections` has one answer for each item. */
export async function releaseUnbooked(
  desks: readonly ProviderWorker[],
  items: readonly Item[],
  objections: readonly (string | undefined)[],
): Promise<Map<string, Outcome>> {
  const outcomes = new Map<string, Outcome>();
  for (const [index, item] of items.entries()) {
    const reason = objections[index];
    const desk = providerOf(item, desks) as ProviderWorker;
    outcomes.set(keyOf(item), reason === undefined ? await releaseAt(desk, item) : { result: 'refused', reason });
  }
  return outcomes;
}

async function releaseAt(desk: ProviderWorker, { id, cluster = '', pool }: Item): Promise<Outcome> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline;) {
    if (!desk.outage) await desk.call({ type: 'release', provider: desk.name, subject: id, owner: { cluster, pool } });
    const reason = failureOf(desk, id);
    if (reason !== undefined) return { result: 'failed', reason };
    const sighting = desk.observed.get(id);
    if (sighting && !sighting.block) return { result: 'released', reason: `${desk.name} has taken it back` };
    if (sighting?.block && !isOwnedBy(sighting.block, { cluster, pool }))
      return { result: 'refused', reason: 'its tags have changed meanwhile' };
    await waitUntil(desk.backoffs.get(id)?.until ?? Infinity, deadline);
  }
  return OUT_OF_PATIENCE;
}

async function waitUntil(time: number, deadline: number): Promise<void> {
  const leftMs = Math.max(0, Math.min(time, deadline) - Date.now());
  if (leftMs >= 1000)
    remark(
      `waiting ${formatDuration(Math.ceil(leftMs / 1000) * 1000)}. If this is interrupted, run it again to finish`,
    );
  // Timers overflow after 24 days.
  await sleep(Math.min(leftMs, 2 ** 31 - 1));
}
