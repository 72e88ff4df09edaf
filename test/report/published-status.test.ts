import { expect, test } from 'vitest';
import { readConfig } from '../../src/config/config.ts';
import { type Cause, conditionOn } from '../../src/core/condition.ts';
import type { Waiting } from '../../src/plan/status/problems.ts';
import {
  conditionsIn,
  MOST_STATUS_BYTES,
  readStatusObject,
  statusContent,
  statusWrite,
} from '../../src/report/published-status.ts';
import type { Json } from '../support/api.ts';

const CONFIG = readConfig({}, 'test', {});
const OUTLINE = { pools: [], prices: [], releaseGrace: 0 };
const waits = (namespace: string, name: string, cause: Partial<Cause> = {}) =>
  conditionOn(
    { apiVersion: 'v1', kind: 'Service', namespace, name },
    { reason: 'CapReached', message: 'Full.', fix: 'Raise it.', ...cause },
  ) as Waiting;

function write(waiting: Waiting[], stored?: Json): Json {
  const content = statusContent(CONFIG, OUTLINE, { waiting, conditions: [] });
  return statusWrite('lb', stored && readStatusObject(stored.body), content, Date.now());
}

test("one namespace's flood stays within the limit, is counted, and hides nobody else", () => {
  const flood = Array.from({ length: 5000 }, (_, n) => waits('a', `s${n}`, { message: `${n} ${'é'.repeat(2000)}` }));
  const { body } = write([...flood, waits('z', 'web')]);
  expect(Buffer.byteLength(body.data['status.json'])).toBeLessThanOrEqual(MOST_STATUS_BYTES);
  const status = readStatusObject(body).status!;
  const listed = conditionsIn(status.waiting);
  expect(listed).toContainEqual(expect.objectContaining({ scope: expect.objectContaining({ namespace: 'z' }) }));
  expect(listed.length + status.omitted).toBe(5001);
});

test('it is written only for a change', () => {
  const [a, b] = [waits('a', 'web'), waits('b', 'web')];
  const failing = (message: string) => waits('c', 'web', { reason: 'ProviderFailing', message });
  const stored = write([a, b, failing('request 1')]);
  expect(write([failing('request 2'), b, a, waits('d', 'new', { reason: 'Ordering' })], stored)).toBeUndefined();
  expect(write([a, failing('request 1')], stored)).toMatchObject({ verb: 'merge' });
});

test('one that cannot be read is written again', () => {
  expect(write([], { body: { data: { 'status.json': '{"version": 2}' } } })).toMatchObject({ verb: 'merge' });
});

test("a newer controller's reason does not keep it from being written again", () => {
  const stored = write([waits('a', 'web')]);
  stored.body.data['status.json'] = stored.body.data['status.json'].replace('CapReached', 'NewReason');
  expect(write([], stored)).toMatchObject({ verb: 'merge' });
});
