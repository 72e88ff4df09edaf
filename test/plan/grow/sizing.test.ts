import fc from 'fast-check';
import { expect, test } from 'vitest';
import { sizeOrders, usableIn } from '../../../src/plan/grow/sizing.ts';

const DEFAULTS = { step: 4, smallest: 1, largest: 256, reservedPerBlock: 0, room: 64, mostBlocks: 2500 };
const GATEWAY = { step: 8, smallest: 8, largest: 16, reservedPerBlock: 3 };

test.for([
  { when: 'one Service', shortfall: 1, sizes: [4] },
  { when: 'five Services', shortfall: 5, sizes: [8] },
  { when: 'a total that is no power of two', shortfall: 11, sizes: [8, 4] },
  { when: 'a cap that cuts it', shortfall: 7, room: 6, sizes: [4, 2] },
  { when: 'no room', shortfall: 1, room: 0, sizes: [] },
  { when: 'a small largest block', shortfall: 10, largest: 4, sizes: [4, 4, 4] },
  { when: 'a nearly full ledger', shortfall: 10, largest: 4, mostBlocks: 1, sizes: [4] },
  { when: 'five usable of eight', shortfall: 5, ...GATEWAY, sizes: [8] },
  { when: 'one more than is usable of eight', shortfall: 6, ...GATEWAY, sizes: [16] },
  { when: "less room than the provider's smallest block", shortfall: 1, ...GATEWAY, room: 7, sizes: [] },
])('$when: $sizes', ({ shortfall, sizes, ...limits }) => {
  expect(sizeOrders(shortfall, { ...DEFAULTS, ...limits })).toEqual(sizes);
});

test('orders stay within the cap, cover what it allows, and hold no block too many', () => {
  const power = (most) => fc.integer({ min: 0, max: most }).map((exponent) => 2 ** exponent);
  const count = fc.integer({ min: 1, max: 600 });
  fc.assert(
    fc.property(count, power(4), power(4), count, (shortfall, step, factor, room) => {
      const limits = { ...DEFAULTS, step, largest: step * factor, room };
      const sizes = sizeOrders(shortfall, limits);
      const total = usableIn(sizes, limits);
      expect(total).toBeLessThanOrEqual(room);
      expect(total).toBeGreaterThanOrEqual(Math.min(shortfall, room));
      expect(total - shortfall).toBeLessThan(step);
      for (const size of sizes) expect(limits.largest % size).toBe(0);
    }),
    { seed: 1 },
  );
});
