import { build } from 'esbuild';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { scratchDir } from '../support/processes.ts';

const scratch = scratchDir('simulation');
afterAll(() => scratch.remove());

/** Bundled, it runs several times faster than under the test runner, and the source can be changed on the way. */
async function simulation(name: string, mutation?: { file: string; from: RegExp; to: string }) {
  const outfile = join(scratch.path, `${name}.cjs`);
  const mutate = {
    name: 'mutate',
    setup(bundler) {
      bundler.onLoad({ filter: new RegExp(`${mutation!.file}$`) }, ({ path }) => {
        const source = readFileSync(path, 'utf8');
        expect(source).toMatch(mutation!.from);
        return { contents: source.replace(mutation!.from, mutation!.to), loader: 'ts' };
      });
    },
  };
  const entryPoints = [join(import.meta.dirname, 'history.ts')];
  await build({ entryPoints, outfile, bundle: true, platform: 'node', plugins: mutation ? [mutate] : [] });
  const { runHistory } = await import(pathToFileURL(outfile).href);
  return async (histories: number, focus?: string[]) => {
    const totals = new Map<string, number>();
    for (let seed = 1; seed <= histories; seed++) {
      for (const [kind, count] of await runHistory(seed, focus)) totals.set(kind, (totals.get(kind) ?? 0) + count);
    }
    return totals;
  };
}

test('the promises hold through churn and faults, and it settles afterwards', { timeout: 180_000 }, async () => {
  const totals = await (await simulation('intact'))(100);
  for (const kind of [
    'order',
    'abandon',
    'recover',
    'adopt',
    'restore',
    'reuse',
    'drain',
    'narrow',
    'released',
    'lose',
    'nudge',
    'move',
    'a node dies',
    'crash',
    'a bad edit',
    'the ledger is put back from a backup',
    'a second install',
  ]) {
    expect(totals.get(kind), kind).toBeGreaterThan(0);
  }
});

test.for([
  {
    safeguard: 'intent-record',
    file: 'src/plan/grow/orders.ts',
    from: /\[\.\.\.record\.intents, intent\]/,
    to: 'record.intents',
    breach: /bought twice|past maxAddresses/,
  },
  {
    safeguard: 'fresh-list-before-release',
    file: 'src/plan/shrink/release.ts',
    from: /if \(!context\.isFresh\)/,
    to: 'if (false)',
    focus: ['a Service asks for an address of ours', 'a watch hangs'],
    breach: /released block-\d+, which service-\d+ uses/,
  },
  {
    safeguard: 'fresh-list-before-withdrawal',
    // Either of the two would do alone.
    file: 'src/plan/(shrink/withdraw|publish/leaving).ts',
    from: /const \{ (now, isFresh|isFresh, now) \} = context;/,
    to: 'const { now } = context; const isFresh = true;',
    focus: ['a watch hangs', 'a watch hangs'],
    breach: /from the settled Service|which service-\d+ uses/,
  },
  {
    safeguard: 'ownership-check',
    file: 'src/providers/state.ts',
    from: /block\.owner\?\.cluster === owner\.cluster && block\.owner\.pool/,
    to: 'block.owner?.pool',
    breach: /somebody else's/,
  },
  {
    safeguard: 'ownership-check-before-release',
    file: 'src/controller/provider-worker.ts',
    from: /\|\| !isOwnedBy\(asSeenFrom\(this\.#namespace, block\), call\.owner\)(?= \|\|)/,
    to: '',
    focus: ['another cluster takes a block over'],
    breach: /which is not ours/,
  },
  {
    safeguard: 'confirmation-before-publishing',
    file: 'src/plan/inventory/confirmation.ts',
    from: /block && isCertain && !isAnothers/,
    to: 'true',
    focus: ['an old ledger comes at any moment'],
    breach: /which it had released/,
  },
  {
    safeguard: 'mark-of-the-install',
    file: 'src/providers/order-id.ts',
    from: /mark === markOf\(namespace\)/,
    to: 'true',
    focus: ['a second install'],
    breach: /somebody else's/,
  },
  {
    safeguard: 'newest-announcer-first',
    file: 'src/targets/announcers.ts',
    from: /own\.toSorted\(\(a, b\)/,
    to: 'own.toSorted((b, a)',
    breach: /and node-. announces it/,
  },
  {
    safeguard: 'narrowing-of-entries',
    file: 'src/plan/narrowing.ts',
    from: /if \(!drain\?\.closed\.overlaps\(range\)\)/,
    to: 'if (true)',
    breach: /offered the retired|still offers the draining|left .* in its pool/,
  },
  {
    safeguard: 'regard-for-holders',
    file: 'src/plan/narrowing.ts',
    from: /\[context\.held, /,
    to: '[',
    breach: /the settled Service/,
  },
  {
    safeguard: 'withdrawal-of-drained-blocks',
    file: 'src/plan/shrink/drained.ts',
    from: /if \(!pool\.drain\)/,
    to: 'if (true)',
    breach: /never handed back|leaked/,
  },
])('it fails without the $safeguard', { timeout: 180_000 }, async ({ safeguard, breach, focus, ...mutation }) => {
  await expect((await simulation(safeguard, mutation))(200, focus)).rejects.toThrow(breach);
});
