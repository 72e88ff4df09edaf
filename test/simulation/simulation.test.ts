import { expect, test } from 'vitest';
import { simulation } from './bundle.ts';

test('the promises hold through churn and faults, and it settles afterwards', { timeout: 180_000 }, async () => {
  const totals = await (await simulation())(30);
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
