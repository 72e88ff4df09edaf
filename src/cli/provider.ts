// `poolsync provider check`: asks, then prints a row for each rule.
import { setUp } from '../commands/inspection.ts';
import { prepareProviderCheck } from '../commands/provider-check.ts';
import { validate } from '../schema/validate.ts';
import { duration } from '../schema/values.ts';
import { confirm, NO_TERMINAL } from './consent.ts';
import type { ProviderCheckOptions } from './options.ts';
import { paint, print, remark, table } from './output.ts';

const COLOURS = { ok: 'green', broken: 'red', untried: 'yellow', skipped: 'dim' } as const;

export async function check(options: ProviderCheckOptions, [typed]: string[]): Promise<number> {
  const waitMs = validate(duration, options.wait, '--wait');
  const prepared = await prepareProviderCheck(setUp(options).source, typed);
  if (prepared.stakes) {
    const { account, isBilled, mostBlocks, mostAddresses } = prepared.stakes;
    const cost = isBilled ? ' They cost money.' : '';
    remark(
      `this orders and releases up to ${mostBlocks} real blocks, ${mostAddresses} addresses in all, from ${account}.${cost}`,
    );
    if (!options.yes && !process.stdin.isTTY) {
      remark(NO_TERMINAL);
      return 2;
    }
    if (!options.yes && !(await confirm('Go ahead?'))) {
      remark('nothing was done');
      return 1;
    }
  }

  const rules = await prepared.run(waitMs, interruption());
  const count = (result: string): number => rules.filter((each) => each.result === result).length;
  const passed = count('broken') + count('untried') === 0;
  const rows = rules.flatMap(({ rule, result, says, detail }) => [
    [paint(COLOURS[result], result), rule, says],
    ...(detail === null ? [] : [['', '', `${paint('bold', result === 'broken' ? 'But:' : 'Why:')} ${detail}`]]),
  ]);
  print(options, { passed, rules }, () => [
    table(['RESULT', 'RULE', 'WHAT IT SAYS'], rows),
    `${count('ok')} ok, ${count('broken')} broken, ${count('untried')} untried, ${count('skipped')} skipped.`,
  ]);
  return passed ? 0 : 1;
}

/** The first signal of a kind leaves time to clean up. The second ends the process. */
function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => {
      remark('releasing what was ordered; interrupt again to leave it');
      controller.abort();
    });
  }
  return controller.signal;
}
