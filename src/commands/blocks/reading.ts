// Reads what the `blocks` commands decide from.
import { type ProviderWorker, workerFor } from '../../controller/provider-worker.ts';
import { type Snapshot, takeSnapshot } from '../../plan/on-request.ts';
import type { Inspection } from '../inspection.ts';

/** Tells the person at the terminal something on the way. */
export type Remark = (text: string) => void;

/** Reads each block on which the ledger and the provider's list differ, since a list may lag. Throws an UnreadableLedger. */
export async function readSnapshot({ observer }: Inspection, providers: readonly ProviderWorker[]): Promise<Snapshot> {
  // One input, and so one time, for all rounds: the first reads must not grow old while the last are made.
  const input = { ...observer.planInput(), providers };
  const asked = new Set<string>();
  for (;;) {
    const snapshot = takeSnapshot(input);
    const reads = snapshot.reads.filter(({ provider, subject }) => !asked.has(`${provider} ${subject}`));
    if (reads.length === 0) return snapshot;
    for (const { provider, subject } of reads) asked.add(`${provider} ${subject}`);
    await Promise.all(reads.map((call) => workerFor(call, providers).call(call)));
  }
}

/** Tells of each provider that could not be listed, and returns whether all could. */
export function checkListings(providers: readonly ProviderWorker[], remark: Remark): boolean {
  const outages = providers.flatMap(({ outage, listing }) => (listing ? [] : (outage ?? [])));
  for (const { message } of outages) remark(`some blocks may be missing here. ${message}`);
  return outages.length === 0;
}
