import { expect, test } from 'vitest';
import { single } from '../../../src/addresses/range.ts';
import { RangeSet } from '../../../src/addresses/range-set.ts';
import { emptyRecord } from '../../../src/ledger/types.ts';
import { ClaimLimits } from '../../../src/plan/grow/claim-limits.ts';

/** Namespace `noisy` has had `claimed` blocks got for it. The first are in use, and the last have been released. */
function refusalFor({ claimed = 0, inUse = 0, released = 0, billed = false, ledgerRoom = 1000, namespace = 'noisy' }) {
  const cidrs = Array.from({ length: claimed }, (_, n) => single(BigInt(2 * n + 1)));
  const context = {
    memory: { claims: cidrs.map((cidr) => ({ cidr, namespace: 'noisy' })) },
    mentioned: new RangeSet(cidrs.slice(0, inUse)),
  };
  const blocks = cidrs.slice(0, claimed - released).map((cidr) => ({ cidr }));
  const inventory = { pools: new Map(), unmanaged: [{ ...emptyRecord('main'), blocks }] };
  return new ClaimLimits(context, inventory).whyNot(namespace, { policy: { offer: { billed } } }, ledgerRoom)?.message;
}

test.for([
  [{ claimed: 256 }, 'Namespace noisy has left 256 or more'],
  [{ claimed: 16, billed: true }, 'Namespace noisy has left 16 or more'],
  [{ ledgerRoom: 100 }, "The last 100 of the ledger's 2500 places"],
] as const)('%j gets no new fixed address', ([state, message]) => {
  expect(refusalFor(state)).toContain(message);
});

test.for([
  { claimed: 255 },
  { claimed: 15, billed: true },
  { claimed: 16, billed: true, inUse: 1 },
  { claimed: 16, billed: true, released: 1 },
  { claimed: 16, billed: true, namespace: 'shop' },
  { ledgerRoom: 101 },
])('%j gets one', (state) => {
  expect(refusalFor(state)).toBeUndefined();
});
