// One running table, which shows what has changed in `poolsync status` since the last step.
import { styleText } from 'node:util';
import type { Status } from '../../src/commands/status/status.ts';

const WIDTHS = [17, 20, 15];
const INDENT = '   ';

const paint = (style: Parameters<typeof styleText>[0], text: string) =>
  process.stdout.isTTY && process.stdout.hasColors() ? styleText(style, text) : text;

const line = (...cells: string[]) =>
  (INDENT + cells.map((cell, column) => cell.padEnd(WIDTHS[column] ?? 0)).join('')).trimEnd();

export function createBoard() {
  const shownBlocks = new Map<string, string>();
  const shownServices = new Set<string>();
  let steps = 0;
  console.log(`\n${paint('dim', line('POOL', 'BLOCK', 'ADDRESS', 'SERVICES'))}`);

  return {
    step: (title: string) => console.log(`${steps > 0 ? '\n' : ''}${paint('bold', `${++steps}. ${title}`)}`),
    note: (text: string) => console.log(paint('dim', text.replace(/(.{1,96})(?: |$)/g, `${INDENT}$1\n`).trimEnd())),

    show({ pools }: Status) {
      const blocks = pools.flatMap(({ name, blocks }) => blocks.map((block) => ({ ...block, pool: name })));
      for (const { pool, cidr, holders } of blocks) {
        const arrivals = new Map<string, string[]>();
        for (const { service, address } of holders.filter((holder) => !shownServices.has(holder.service))) {
          arrivals.set(address, [...(arrivals.get(address) ?? []), service.replace(/.*\//, '')]);
          shownServices.add(service);
        }
        for (const address of [...arrivals.keys()].sort(new Intl.Collator('en', { numeric: true }).compare)) {
          const services = arrivals.get(address)!.join(', ');
          const isNew = !shownBlocks.has(cidr!);
          console.log(paint(isNew ? 'green' : 'reset', line(pool, isNew ? `+ ${cidr}` : '', address, services)));
          shownBlocks.set(cidr!, pool);
        }
      }
      for (const [cidr, pool] of shownBlocks) {
        if (blocks.some((block) => block.cidr === cidr)) continue;
        console.log(paint('yellow', line(pool, `- ${cidr}`)));
        shownBlocks.delete(cidr);
      }
    },
  };
}
