import { expect, test } from 'vitest';
import { leaseWarning } from '../../../src/commands/status/status.ts';

const NOW = Date.parse('2025-01-01T12:00:00Z');

test.each([
  [null, undefined],
  [{ holder: null, renewedAt: null }, expect.stringContaining('No controller is running')],
  [{ holder: 'a', renewedAt: '2025-01-01T11:59:00Z' }, undefined],
  [{ holder: 'a', renewedAt: '2025-01-01T11:55:00Z' }, expect.stringContaining('renewed 5m ago')],
])('the warning for the Lease %j', (lease, expected) => expect(leaseWarning(lease, NOW)).toEqual(expected));
