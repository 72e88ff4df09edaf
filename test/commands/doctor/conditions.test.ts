import { expect, test } from 'vitest';
import { poolFindings } from '../../../src/commands/doctor/conditions.ts';
import { type Cause, conditionOn } from '../../../src/core/condition.ts';
import type { Plan } from '../../../src/plan/plan.ts';
import { contextOf } from '../../support/check-context.ts';

function findingsFor(cause: Cause) {
  const { observation, policies } = contextOf({ pools: [{ name: 'a', provider: 'lan' }] });
  const plan: Partial<Plan> = { policies, conditions: [conditionOn(observation.pool('a').ref, cause)] };
  return poolFindings(plan as Plan, [], observation);
}

test.each([
  ['NameTaken', 'failed'],
  ['CapReached', 'warning'],
] as const)('%s counts as %s, with its message and fix as they are', (reason, status) => {
  const text = { message: 'One sentence. And another.', fix: 'Do this. Then that.' };
  expect(findingsFor({ reason, ...text })).toEqual([{ check: 'pools', status, ...text }]);
});

test('ManagedByGitOps is left to the gitops check', () => {
  expect(findingsFor({ reason: 'ManagedByGitOps', message: 'Locked.', fix: 'Opt in.' })).toMatchObject([
    { status: 'ok' },
  ]);
});
