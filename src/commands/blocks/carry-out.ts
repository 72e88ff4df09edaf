// Carries a release out, pass by pass, until every block has an outcome.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { monotonicNow } from '../../core/clock.ts';
import { formatDuration } from '../../core/durations.ts';
import { messageOf } from '../../core/errors.ts';
import { isOwnedBy, providerOf } from '../../providers/state.ts';
import { applyNow, applierFor } from '../applying.ts';
import type { Inspection } from '../inspection.ts';
import { keyOf, type ListedBlock } from './listed-blocks.ts';
import { readSnapshot, type Remark } from './reading.ts';
import { failureOf, type Outcome, type ReleaseJob, releaseStep } from './release-step.ts';

/** On top of the grace, for blocks that must detach first. */
const PATIENCE_MS = 600_000;
const OUT_OF_PATIENCE: Outcome = { result: 'failed', reason: 'it is taking too long. Run this again to finish' };

/** Blocks of this cluster. Outcomes are by `keyOf`. */
export async function releaseOwn(
  inspection: Inspection,
  providers: readonly ProviderWorker[],
  job: Omit<ReleaseJob, 'hasBegun'>,
  remark: Remark,
): Promise<Map<string, Outcome>> {
  const applier = applierFor(inspection, providers);
  const outcomes = new Map<string, Outcome>();
  const open = (): ListedBlock[] => job.items.filter((item) => !outcomes.has(keyOf(item)));
  const deadline = monotonicNow() + job.graceMs + PATIENCE_MS;
  let hasBegun = false;
  let failure = OUT_OF_PATIENCE;
  try {
    do {
      await inspection.cache.refresh();
      applier.noticeOtherWriters();
      const step = releaseStep(await readSnapshot(inspection, providers), { ...job, items: open(), hasBegun });
      const { isRecorded, isDone, error } = await applyNow(applier, step);
      hasBegun ||= isRecorded;
      for (const [key, outcome] of step.outcomes) {
        // A block is kept only once its entry is back in the pool.
        if (outcome.result === 'kept' ? isDone : isRecorded) outcomes.set(key, outcome);
      }
      if (error) throw error;
      const isIdle = isDone && step.changes.length + step.calls.length === 0;
      if (isIdle && open().length > 0) await waitUntil(Math.min(step.requeueAt, deadline), remark);
    } while (open().length > 0 && monotonicNow() < deadline);
  } catch (error) {
    failure = { result: 'failed', reason: `${messageOf(error).replace(/\.$/, '')}. Run this again to finish` };
  }
  for (const item of open()) outcomes.set(keyOf(item), failure);
  return outcomes;
}

/** A block of a cluster whose ledger is not at hand, so that there is only the provider's part to do. */
export async function releaseForeign(
  providers: readonly ProviderWorker[],
  item: ListedBlock,
  remark: Remark,
): Promise<Outcome> {
  const { id, cluster = '', pool } = item;
  const worker = providerOf(item, providers) as ProviderWorker;
  for (const deadline = monotonicNow() + PATIENCE_MS; monotonicNow() < deadline;) {
    if (!worker.outage)
      await worker.call({ type: 'release', provider: worker.name, subject: id, owner: { cluster, pool } });
    const reason = failureOf(worker, id);
    if (reason !== undefined) return { result: 'failed', reason };
    const observed = worker.observed.get(id);
    if (observed && !observed.block) return { result: 'released', reason: `${worker.name} has taken it back` };
    if (observed?.block && !isOwnedBy(observed.block, { cluster, pool }))
      return { result: 'refused', reason: 'its tags have changed meanwhile' };
    await waitUntil(Math.min(worker.backoffs.get(id)?.until ?? Infinity, deadline), remark);
  }
  return OUT_OF_PATIENCE;
}

async function waitUntil(time: number, remark: Remark): Promise<void> {
  const leftMs = Math.max(0, time - monotonicNow());
  const left = formatDuration(Math.ceil(leftMs / 1000) * 1000);
  if (leftMs >= 1000) remark(`waiting ${left}. If this is interrupted, run it again to finish`);
  // Timers overflow after 24 days.
  await sleep(Math.min(leftMs, 2 ** 31 - 1));
}
