import { expect, test } from 'vitest';
import { kubernetesVersion } from '../../../src/commands/doctor/installation.ts';

test.each([
  ['v1.9.11', 'failed'],
  ['v1.22.17', 'failed'],
  ['v1.23.0+k3s1', 'ok'],
  ['v1.34.3-eks-1', 'ok'],
  ['v1.35.0', 'ok'],
  ['v1.36.1', 'ok'],
  ['v1.100.0', 'ok'],
])('Kubernetes %s is %s', (version, status) => expect(kubernetesVersion(version).status).toBe(status));
