import { build } from 'esbuild';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { scratchDir } from '../support/processes.ts';

/** Bundled, it runs several times faster than under the test runner, and the source can be changed on the way. */
export async function simulation(mutation?: { file: string; from: RegExp; to: string }) {
  const scratch = scratchDir('simulation');
  onTestFinished(scratch.remove);
  const outfile = join(scratch.path, 'history.cjs');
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
