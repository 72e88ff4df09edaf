// Without the addresses that the cluster uses, `run` would hand them out. A command may do without them.
import { expect, test } from 'vitest';
import { optionalUseOf } from '../../src/kube/cluster.ts';
import { may } from '../../src/kube/permissions.ts';
import { CLUSTER_ADDRESS_RESOURCES } from '../../src/targets/cluster-addresses.ts';

test.for(CLUSTER_ADDRESS_RESOURCES)('the right to list $plural is optional only for commands', (resource) => {
  expect(optionalUseOf(resource, true)).toBeUndefined();
  expect(optionalUseOf(resource, false)).toContain('keep Services off');
  expect(may(['list'], resource).map(({ optionalFor }) => optionalFor)).toEqual([undefined]);
});
