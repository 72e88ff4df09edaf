// Carries a release out, pass by pass, until every block has an outcome.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ProviderWorker } from '../../controller/provider-worker.ts';
import { LONGEST_TIMER_MS, monotonicNow } from '../../core/clock.ts';
import { formatDuration } from '../../core/durations.ts';
import { messageOf } from '../../core/errors.ts';
import { isIn } from '../../ledger/lifecycle.ts';
import { keyOf, planRelease, type ReleasePlan, type Snapshot } from '../../plan/on-request.ts';
import { isOwnedBy, type ProviderState, providerOf } from '../../providers/state.ts';
import type { Inspection } from '../inspection.ts';
import { applierFor, applyNow } from './applying.ts';
import type { ListedBlock } from './listed-blocks.ts';
import { readSnapshot, type Remark } from './reading.ts';
import { type ControllerState, poolsListing, refusals, useOf } from './refusals.ts';

export interface Outcome {
  readonly result: 'released' | 'refused' | 'kept' | 'failed';
  readonly reason: string;
}

/** On top of the grace, for blocks that must detach first. */
const PATIENCE_MS = 600_000;
const OUT_OF_PATIENCE: Outcome = { result: 'failed', reason: 'it is taking too long. Run this again to finish' };

/** Blocks of this cluster. Outcomes are by `keyOf`. */
export async function releaseOwn(
  inspection: Inspection,
  providers: readonly ProviderWorker[],
  items: readonly ListedBlock[],
  controller: ControllerState,
  remark: Remark,
): Promise<Map<string, Outcome>> {
  const { config, identity } = inspection.scope;
  const applier = applierFor(inspection, providers);
  const outcomes = new Map<string, Outcome>();
  const open = (): ListedBlock[] => items.filter((item) => !outcomes.has(keyOf(item)));
  const deadline = monotonicNow() + config.releaseGrace + PATIENCE_MS;
  let hasBegun = false;
  let failure = OUT_OF_PATIENCE;
  try {
    do {
      await inspection.cache.refresh();
      applier.noticeOtherWriters();
      const snapshot = await readSnapshot(inspection, providers);
      // The question may have been open for long.
      const refused = hasBegun ? [] : refusals(open(), { cluster: identity.id, providers, snapshot, controller });
      for (const [index, item] of open().entries()) {
        const [reason, fault] = [refused[index], failureOf(providerOf(item, providers), item)];
        if (reason !== undefined) outcomes.set(keyOf(item), { result: 'refused', reason });
        else if (fault !== undefined)
          outcomes.set(keyOf(item), { result: 'failed', reason: `${fault}. Run this again to finish` });
      }

      const plan = planRelease(snapshot, { blocks: new Set(open().map(keyOf)), hasBegun });
      const { isRecorded, isDone, error } = await applyNow(applier, plan);
      hasBegun ||= isRecorded;
      for (const item of isDone ? open() : []) {
        const outcome = outcomeOf(snapshot, plan, item);
        if (outcome) outcomes.set(keyOf(item), outcome);
      }
      if (error) throw error;
      const isIdle = isDone && plan.changes.length + plan.calls.length === 0;
      if (isIdle && open().length > 0) await waitUntil(Math.min(plan.requeueAt, deadline), remark);
    } while (open().length > 0 && monotonicNow() < deadline);
  } catch (error) {
    failure = { result: 'failed', reason: `${messageOf(error).replace(/\.$/, '')}. Run this again to finish` };
  }
  for (const item of open()) outcomes.set(keyOf(item), failure);
  return outcomes;
}

/** What has become of a block once `plan` is applied. Undefined while it is on its way. */
export function outcomeOf(snapshot: Snapshot, plan: ReleasePlan, item: ListedBlock): Outcome | undefined {
  const record = plan.ledger.flatMap(({ blocks }) => blocks).find((block) => keyOf(block) === keyOf(item));
  if (!record) {
    if (item.kind === 'carved') return { result: 'released', reason: 'its addresses are free again' };
    const block = providerOf(item, snapshot.context.providers)?.observed.get(item.id)?.block;
    if (!block) return { result: 'released', reason: `${item.provider} has taken it back` };
    return isOwnedBy(block, { cluster: snapshot.context.cluster.id, pool: item.pool })
      ? { result: 'failed', reason: 'it has left the ledger, yet its provider still shows it: try again' }
      : {
          result: 'refused',
          reason:
            "it no longer carries this pool's tags, so it stays at its provider and has only left the pool and the ledger",
        };
  }

  if (record.dispute === 'listing' && isIn(record, 'gone'))
    return { result: 'failed', reason: `it reads as gone, but ${item.provider} still lists it` };
  const isWritten = (pool: string): boolean => plan.changes.some(({ pools }) => pools.includes(pool));
  const [listedIn] = poolsListing(snapshot.context, item.cidr);
  const use = useOf(snapshot, item);
  if (!isIn(record, 'withdrawn', 'releasing', 'gone')) {
    if (use === undefined) return { result: 'kept', reason: 'the controller has put it back' };
    return listedIn !== undefined || isWritten(item.pool)
      ? { result: 'kept', reason: `${use}, so it is back in its pool` }
      : { result: 'kept', reason: `${use}. The controller publishes it again once it manages pool ${item.pool}` };
  }
  if (listedIn === undefined || isWritten(listedIn)) return undefined;
  return { result: 'failed', reason: `its entry cannot be taken out of pool ${listedIn}: see \`poolsync doctor\`` };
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
    const reason = failureOf(worker, item);
    if (reason !== undefined) return { result: 'failed', reason };
    const observed = worker.observed.get(id);
    if (observed && !observed.block) return { result: 'released', reason: `${worker.name} has taken it back` };
    if (observed?.block && !isOwnedBy(observed.block, { cluster, pool }))
      return { result: 'refused', reason: 'its tags have changed meanwhile' };
    await waitUntil(Math.min(worker.backoffs.get(id)?.until ?? Infinity, deadline), remark);
  }
  return OUT_OF_PATIENCE;
}

/** What ends the tries at a block. The pause while it detaches does not, nor does an outage once the block has gone. */
function failureOf(provider: ProviderState | undefined, { id }: ListedBlock): string | undefined {
  const [backoff, observed] = [provider?.backoffs.get(id), provider?.observed.get(id)];
  if (observed && !observed.block) return undefined;
  return (backoff && backoff.reason !== 'Detaching' ? backoff : provider?.outage)?.message;
}

async function waitUntil(time: number, remark: Remark): Promise<void> {
  const leftMs = Math.max(0, time - monotonicNow());
  const left = formatDuration(Math.ceil(leftMs / 1000) * 1000);
  if (leftMs >= 1000) remark(`waiting ${left}. If this is interrupted, run it again to finish`);
  await sleep(Math.min(leftMs, LONGEST_TIMER_MS));
}
