import { expect, test } from 'vitest';
import { runStableHistory } from './stable-addresses.ts';

test('reserved and remembered addresses stay with their Services through faults', { timeout: 120_000 }, async () => {
  let givenBack = 0;
  for (let seed = 1; seed <= 6; seed++) givenBack += (await runStableHistory(seed)).get('return') ?? 0;
  expect(givenBack).toBeGreaterThan(30);
});
