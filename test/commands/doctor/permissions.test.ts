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

test('on MetalLB, the right to patch Services is asked for only where addresses are given back', () => {
  const mayPatch = (pool: Json) =>
    requiredPermissions(contextOf({ pools: [{ name: 'a', addresses: '192.0.2.0/30', ...pool }] }).config, '').some(
      ({ verb, resource }) => verb === 'patch' && resource === 'services',
    );
  const pools = [{}, { remember: 0 }, { remember: '1h' }, { reservations: [{ service: 'dns/pihole' }] }];
  expect(pools.map(mayPatch)).toEqual([false, false, true, true]);
});
