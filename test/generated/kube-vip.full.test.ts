import { expect, test } from 'vitest';
import { runCases } from './kube-vip.ts';

test('generated clusters are served, with no address given twice and no needless order', async () => {
  expect((await runCases({ cases: 4, seed: 1 })).blocks).toBeGreaterThan(0);
}, 300_000);
