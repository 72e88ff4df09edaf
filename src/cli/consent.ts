// Shows what a `blocks` command would do, and asks before it does it.
import { createInterface } from 'node:readline/promises';
import type { BlockRow, Proposal, Verdict } from '../commands/blocks/proposal.ts';
import type { ConsentOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';

export const NO_TERMINAL = 'nothing was done, as there is no terminal to ask on: pass --yes to go ahead';

export const BLOCK_COLUMNS = ['BLOCK', 'ID', 'PROVIDER', 'POOL'];

export function blockCells({ id, cidr, provider, pool }: BlockRow): string[] {
  return [cidr ?? '-', id === cidr ? '-' : id, provider, pool || '-'];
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

export interface Wording {
  /** Said when there is no block to show. */
  readonly nothing: string;
  question(blocks: string): string;
}

/** Shows what would be done, asks, and does it. Returns the exit code. */
export async function propose(options: ConsentOptions, proposal: Proposal, wording: Wording): Promise<number> {
  const report = (blocks: readonly Verdict[]): number => {
    print(options, { blocks }, () => [blocks.length > 0 ? verdictTable(blocks) : wording.nothing]);
    return proposal.isComplete && blocks.every(hasSucceeded) ? 0 : 1;
  };
  const { verdicts } = proposal;
  const count = verdicts.filter(({ result }) => result === 'planned').length;
  if (count === 0) return report(verdicts);
  if (!options.yes && !process.stdin.isTTY) {
    report(verdicts);
    remark(NO_TERMINAL);
    return 2;
  }
  process.stderr.write(`${verdictTable(verdicts)}\n\n`);
  if (options.yes || (await confirm(wording.question(count === 1 ? '1 block' : `${count} blocks`))))
    return report(await proposal.carryOut());
  if (options.output === 'json') report(verdicts);
  remark('nothing was done');
  return 1;
}

export async function confirm(question: string): Promise<boolean> {
  process.stderr.write(`${question} [y/N] `);
  for await (const answer of createInterface({ input: process.stdin })) return /^y(es)?$/i.test(answer.trim());
  return false;
}
