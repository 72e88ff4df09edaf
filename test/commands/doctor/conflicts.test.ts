import { expect, test } from 'vitest';
import { parseAddress } from '../../../src/addresses/address.ts';
import { placesOf } from '../../../src/commands/doctor/cluster-addresses.ts';
import { apiServerAddress, gitOps } from '../../../src/commands/doctor/conflicts.ts';
import { runningCpem } from '../../../src/providers/equinix-metal/cpem.ts';
import type { Json } from '../../support/api.ts';
import { contextOf, deployed, INVITED, pool, problemsIn } from '../../support/check-context.ts';

test('a GitOps tool fails the check until the user opts in', () => {
  const check = (more: Json) =>
    problemsIn(gitOps(contextOf({}, [pool('a', ['10.0.0.0/30'], { annotations: { ...INVITED, ...more } })])));
  const argo = { 'argocd.argoproj.io/tracking-id': 'app' };
  expect(check({})).toBe('');
  expect(check(argo)).toMatch(/^failed: .*Argo CD.*allow-gitops/);
  expect(check({ ...argo, 'poolsync.io/allow-gitops': 'true' })).toMatch(/^warning: Argo CD/);
});

test("the API server's address fails inside a range, unless it is excluded", () => {
  const check = (exclude: string[]) => {
    const { config, observation } = contextOf({
      providers: { lan: { type: 'static', ranges: ['192.0.2.0/24'], exclude } },
    });
    return problemsIn(apiServerAddress([parseAddress('192.0.2.5')!], placesOf(config, observation, [4])));
  };
  expect(check([])).toMatch(/^failed: .*Add 192.0.2.5 to providers.lan.exclude/);
  expect(check(['192.0.2.5'])).toBe('');
});

test('CPEM fails the check only when it is seen to handle Services', () => {
  const image = 'quay.io/equinix-oss/cloud-provider-equinix-metal:v3.8.1';
  expect(problemsIn(runningCpem(deployed(image)))).toMatch(/^warning/);
  expect(
    problemsIn(runningCpem(deployed(image, { env: [{ name: 'METAL_LOAD_BALANCER', value: 'metallb://' }] }))),
  ).toMatch(/^failed/);
});
