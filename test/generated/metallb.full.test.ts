import { expect, test } from 'vitest';
import { runCases } from './metallb.ts';

test('generated clusters are served or explained, with nobody renumbered and nothing bought in vain', async () => {
  expect(await runCases({ cases: 8, seed: 1 })).toMatchObject({ cases: 8, failed: 0 });
}, 300_000);
