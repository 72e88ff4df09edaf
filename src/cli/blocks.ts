// `poolsync blocks list`, `release` and `take-over`.
import { readBlockList } from '../commands/blocks/list.ts';
import { proposeRelease } from '../commands/blocks/release.ts';
import { proposeTakeOver } from '../commands/blocks/take-over.ts';
import { setUp } from '../commands/inspection.ts';
import { BLOCK_COLUMNS, blockCells, propose } from './consent.ts';
import type { ListOptions, ReleaseOptions, TakeOverOptions } from './options.ts';
import { money, print, remark, table } from './output.ts';

export async function list(options: ListOptions): Promise<number> {
  const { report, isOwnOnly, isComplete } = await readBlockList(setUp(options), options, remark);
  const rows = report.blocks.map((block) => {
    const notes = [block.leftover && 'leftover', block.use].filter(Boolean).join('; ');
    const owner = `${block.cluster || 'unknown'}${block.cluster === report.cluster ? ' (this one)' : ''}`;
    return [
      ...blockCells(block),
      block.origin,
      block.state,
      money(block.monthlyCost),
      isOwnOnly ? notes || '-' : owner,
    ];
  });
  const header = [...BLOCK_COLUMNS, 'ORIGIN', 'STATE', 'MONTHLY', isOwnOnly ? 'NOTE' : 'CLUSTER'];
  print(options, report, () => [rows.length > 0 ? table(header, rows) : 'No blocks.']);
  return isComplete ? 0 : 1;
}

export async function release(options: ReleaseOptions, names: string[]): Promise<number> {
  return propose(options, await proposeRelease(setUp(options), options, names, remark), {
    nothing: 'No blocks to release.',
    question: (blocks) => `Release ${blocks}? A provider may never give the same addresses again.`,
  });
}

export async function takeOver(options: TakeOverOptions): Promise<number> {
  const lost = options.clusterId;
  return propose(options, await proposeTakeOver(setUp(options), options, remark), {
    nothing: `No block carries the tags of cluster ${lost}.`,
    question: (blocks) => `Take over ${blocks}? If cluster ${lost} still runs, it loses them.`,
  });
}
