import { afterEach, expect, test, vi } from 'vitest';
import { Recording } from './metallb-record.ts';

afterEach(() => vi.useRealTimers());

const service = (ip: string) => ({
  metadata: { name: 'web', uid: 'web' },
  status: { loadBalancer: { ingress: [{ ip }] } },
});

function lossesAfterMove({ isRealMetalLb = true, heldMs = 200, shrinks = false }) {
  vi.useFakeTimers();
  const recording = new Recording({ isRealMetalLb });
  const pool = { spec: { addresses: ['10.0.0.1/32', '10.0.0.2/32'] } };
  recording.pool(pool, undefined);
  recording.service(service('10.0.0.1'), undefined);
  vi.advanceTimersByTime(heldMs);
  recording.service(service('10.0.0.2'), service('10.0.0.1'));
  if (shrinks) recording.pool({ spec: { addresses: ['10.0.0.2/32'] } }, pool);
  return recording.losses();
}

test("a move that fits MetalLB's own race is counted apart", () => {
  expect(lossesAfterMove({})).toEqual({ renumbered: [], beforeSettling: 1 });
});

test.for([{ isRealMetalLb: false }, { heldMs: 1000 }, { shrinks: true }])(
  'a move is a renumbering with %o',
  (difference) => {
    expect(lossesAfterMove(difference).renumbered).toEqual(['web went from 10.0.0.1 to 10.0.0.2']);
  },
);
