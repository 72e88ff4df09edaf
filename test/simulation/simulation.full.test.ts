import { expect, test } from 'vitest';
import { simulation } from './bundle.ts';

test('the promises hold through 100 histories', { timeout: 300_000 }, async () => {
  expect((await (await simulation())(100)).get('order')).toBeGreaterThan(0);
});
