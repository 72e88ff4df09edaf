import { expect, test } from 'vitest';
import { requiredPermissions } from '../../../src/commands/doctor/permissions.ts';
import type { Json } from '../../support/api.ts';
import { contextOf } from '../../support/check-context.ts';

test('the Lease and the config are asked for only where they are used', () => {
  const names = (document: Json, origin: string) =>
    requiredPermissions(contextOf(document).config, origin).map(({ resource, name }) => `${resource}/${name}`);
  expect(names({}, 'configmap:ops/mine')).toEqual(expect.arrayContaining(['leases/poolsync', 'configmaps/mine']));
  expect(names({ leaderElection: false }, 'mine').join()).not.toMatch(/leases|mine/);
});
