// `poolsync blocks list`: what the providers hold under our tags, and what the ledger adds to that.
import { setTimeout as sleep } from 'node:timers/promises';
import { sizeOf } from '../addresses/range.ts';
import { type Books } from '../commands/blocks/books.ts';
import { inventory, type Item } from '../commands/blocks/inventory.ts';
import { useOf } from '../commands/blocks/refusals.ts';
import { identify } from '../kube/identity.ts';
import { isLeftover } from '../plan/policies.ts';
import { UnreadableLedger } from '../controller/observer.ts';
import { BLOCK_COLUMNS, blockCells, checkListings, readBooks, rowOf } from './blocks-view.ts';
import { inspect, listProviders, setUp } from '../commands/inspection.ts';
import type { ListOptions } from './options.ts';
import { print, remark, table } from './output.ts';
import { monthlyCost } from '../commands/status/report.ts';

/** With `--all`, a cluster serves only to mark its own blocks, and may well be gone. */
const IDENTIFY_MS = 5000;

export async function list(options: ListOptions): Promise<number> {
  const { source, client } = setUp(options);
  const config = await source.load();
  source.requireProviders(config);
  const isOwnOnly = !options.all && options.clusterId === undefined;
  const inspection = isOwnOnly ? await inspect(client(), config) : undefined;
  const identified = async (): Promise<string> => (inspection?.scope.identity ?? (await identify(client()))).id;
  const [desks, cluster] = await Promise.all([
    listProviders(config),
    Promise.race([identified().catch(() => null), sleep(IDENTIFY_MS, null)]),
  ]);

  let books: Books | undefined;
  try {
    books = inspection && (await readBooks(inspection, desks));
  } catch (error) {
    if (!(error instanceof UnreadableLedger)) throw error;
    remark(`only the providers' tags are shown. ${error.message}`);
  }
  const isWanted = (item: Item): boolean =>
    options.all ? item.kind !== 'foreign' : item.cluster === (options.clusterId ?? cluster);
  const blocks = inventory(desks, books)
    .filter(isWanted)
    .map((item) => {
      const { kind, state, cidr, provider, pool } = item;
      const isCharged = kind !== 'adopted' && state !== 'gone' && cidr !== undefined;
      return {
        ...rowOf(item),
        origin: kind,
        state,
        leftover: books ? isLeftover(books.policies, pool) : null,
        use: (books && useOf(books, item)) ?? null,
        monthlyCost: isCharged ? monthlyCost(config, provider, Number(sizeOf(cidr))) : null,
      };
    });

  const rows = blocks.map((block) => {
    const notes = [block.leftover && 'left over', block.use].filter(Boolean).join('; ');
    const owner = `${block.cluster || 'unknown'}${block.cluster === cluster ? ' (this one)' : ''}`;
    const cost = block.monthlyCost?.toFixed(2) ?? '-';
    return [...blockCells(block), block.origin, block.state, cost, isOwnOnly ? notes || '-' : owner];
  });
  const header = [...BLOCK_COLUMNS, 'ORIGIN', 'STATE', 'MONTHLY', isOwnOnly ? 'NOTE' : 'CLUSTER'];
  print(options, { cluster, blocks }, () => [rows.length > 0 ? table(header, rows) : 'No blocks.']);
  return checkListings(desks) && (books || !isOwnOnly) ? 0 : 1;
}
