// What the `blocks` commands share: the books, a block as they print it, and the question before they act.
import { createInterface } from 'node:readline/promises';
import { formatRange } from '../addresses/range.ts';
import { type Books, openBooks } from '../commands/blocks/books.ts';
import type { Item } from '../commands/blocks/inventory.ts';
import { ledgerRef } from '../ledger/store.ts';
import type { ProviderCall } from '../providers/state.ts';
import type { ProviderWorker } from '../controller/provider-worker.ts';
import { systemRuntime } from '../controller/runtime.ts';
import { UnreadableLedger } from '../controller/observer.ts';
import type { Inspection } from '../commands/inspection.ts';
import type { ConsentOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';

/** Reads each block that has our tags and is not in the ledger, since a list may lag. Throws an UnreadableLedger. */
export async function readBooks(
  { scope, mirror, survey }: Inspection,
  desks: readonly ProviderWorker[],
): Promise<Books> {
  const { config, identity } = scope;
  const stored = survey.storedLedger();
  if (stored?.fault !== undefined) throw new UnreadableLedger(stored.fault);
  // One time for all rounds, so that the first reads do not grow old while the last are made.
  const now = Date.now();
  for (;;) {
    const books = openBooks({
      config,
      cluster: identity,
      observation: config.target.observe(mirror),
      isFresh: true,
      ledger: stored?.ledger,
      ledgerRef: ledgerRef(config.target.namespace, stored),
      providers: desks,
      unwritable: new Map(),
      memory: undefined,
      now,
      newOrderId: systemRuntime.newOrderId,
    });
    if (books.draft.calls.length === 0) return books;
    await makeCalls(desks, books.draft.calls);
  }
}

export async function makeCalls(desks: readonly ProviderWorker[], calls: readonly ProviderCall[]): Promise<void> {
  await Promise.all(
    desks.flatMap((desk) => calls.filter(({ provider }) => provider === desk.name).map((call) => desk.call(call))),
  );
}

/** Tells of each provider that could not be listed, and returns whether all could. */
export function checkListings(desks: readonly ProviderWorker[]): boolean {
  const outages = desks.flatMap(({ outage, listing }) => (listing ? [] : (outage ?? [])));
  for (const { message } of outages) remark(`some blocks may be missing here. ${message}`);
  return outages.length === 0;
}

export interface BlockRow {
  readonly id: string;
  readonly cidr: string | null;
  readonly provider: string;
  readonly cluster: string | null;
  readonly pool: string;
}

export function rowOf({ id, cidr, provider, cluster, pool }: Item): BlockRow {
  return { id, cidr: cidr ? formatRange(cidr) : null, provider, cluster: cluster ?? null, pool };
}

export const BLOCK_COLUMNS = ['BLOCK', 'ID', 'PROVIDER', 'POOL'];

export function blockCells({ id, cidr, provider, pool }: BlockRow): string[] {
  return [cidr ?? '-', id === cidr ? '-' : id, provider, pool || '-'];
}

export interface Verdict extends BlockRow {
  readonly result: 'planned' | 'released' | 'taken over' | 'refused' | 'kept' | 'failed';
  readonly reason: string;
}

function verdictTable(verdicts: readonly Verdict[]): string {
  const rows = verdicts.map((verdict) => [
    ...blockCells(verdict),
    paint(verdict.result === 'planned' ? 'bold' : hasSucceeded(verdict) ? 'green' : 'red', verdict.result),
    verdict.reason,
  ]);
  return table([...BLOCK_COLUMNS, 'RESULT', 'WHY'], rows);
}

function hasSucceeded({ result }: Verdict): boolean {
  return result === 'released' || result === 'taken over';
}

export interface Proposal {
  readonly verdicts: readonly Verdict[];
  /** Said when there are none. */
  readonly nothing: string;
  question(blocks: string): string;
  /** Returns the verdicts, with none `planned` any more. */
  carryOut(): Promise<Verdict[]>;
}

/** Shows what would be done, asks, and does it. Returns the exit code. */
export async function propose(options: ConsentOptions, proposal: Proposal): Promise<number> {
  const report = (blocks: readonly Verdict[]): number => {
    print(options, { blocks }, () => [blocks.length > 0 ? verdictTable(blocks) : proposal.nothing]);
    return blocks.every(hasSucceeded) ? 0 : 1;
  };
  const { verdicts } = proposal;
  const count = verdicts.filter(({ result }) => result === 'planned').length;
  if (count === 0) return report(verdicts);
  if (!options.yes && !process.stdin.isTTY) {
    report(verdicts);
    remark('nothing was done, as there is no terminal to ask on: pass --yes to go ahead');
    return 2;
  }
  process.stderr.write(`${verdictTable(verdicts)}\n\n`);
  if (options.yes || (await confirm(proposal.question(count === 1 ? '1 block' : `${count} blocks`))))
    return report(await proposal.carryOut());
  if (options.output === 'json') report(verdicts);
  remark('nothing was done');
  return 1;
}

async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  for await (const answer of createInterface({ input: process.stdin })) return /^y(es)?$/i.test(answer.trim());
  return false;
}
