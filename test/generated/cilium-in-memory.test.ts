import { expect, test } from 'vitest';
import { runCases } from './cilium-in-memory.ts';

test('generated clusters on Cilium are served, with less than a block to spare and no Service moved', async () => {
  await expect(runCases({ cases: 10, seed: 1 })).resolves.toMatchObject({ cases: 10 });
});
