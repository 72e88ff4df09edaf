import { build } from 'esbuild';
import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { scratchDir } from '../support/processes.ts';
import { type BenchOptions, compare, median } from './measure.ts';
import { PLANNING_CASES } from './planning-cases.ts';

export async function planning({ runs }: BenchOptions) {
  // Bundled, and in a process of its own, as the program is: the TypeScript loader adds work to every closure.
  const scratch = scratchDir('planning');
  const outfile = join(scratch.path, 'pass.cjs');
  await build({
    entryPoints: [join(import.meta.dirname, 'planning-pass.ts')],
    outfile,
    bundle: true,
    platform: 'node',
  });
  const contender = (name: string, size: number) => async () => {
    const { stdout } = await promisify(execFile)(process.execPath, [outfile, name, String(size)]);
    return { 'CPU ms': median(JSON.parse(stdout)) };
  };
  try {
    for (const [name, { title, size, largest }] of Object.entries(PLANNING_CASES)) {
      await compare(`One planning pass: ${title}`, runs, {
        [size]: contender(name, size),
        [10 * size]: contender(name, 10 * size),
        ...(largest && { [largest]: contender(name, largest) }),
      });
    }
  } finally {
    scratch.remove();
  }
}
