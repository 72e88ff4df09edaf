import { expect, test } from 'vitest';
import { poolFindings } from '../../../src/commands/doctor/conditions.ts';
import { type Cause, conditionOn } from '../../../src/core/condition.ts';

function findingsFor(cause: Cause, isOutdated = false) {
  const conditions = [conditionOn({ apiVersion: '', kind: 'IPAddressPool', namespace: 'lb', name: 'a' }, cause)];
  const pool = { name: 'a', provider: 'lan', state: 'managed', maxAddresses: null, releaseAfter: null } as const;
  return poolFindings({
    knowsPools: true,
    problems: { conditions, waiting: [], outdated: new Set(isOutdated ? conditions : []) },
    outline: { pools: [pool], prices: [], releaseGrace: 0 },
  });
}

test.each([
  ['NameTaken', 'failed'],
  ['CapReached', 'warning'],
] as const)('%s counts as %s, with its message and fix as they are', (reason, status) => {
  const text = { message: 'One sentence. And another.', fix: 'Do this. Then that.' };
  expect(findingsFor({ reason, ...text })).toEqual([
    { check: 'pools', status, message: `${reason}: ${text.message}`, fix: text.fix },
  ]);
});

test('what a stopped controller last reported fails no check, since it may have been mended', () => {
  expect(findingsFor({ reason: 'WriteFailed', message: 'Refused.', fix: 'Allow it.' }, true)).toMatchObject([
    { status: 'warning', message: 'WriteFailed: When the controller last ran: Refused.' },
  ]);
});
