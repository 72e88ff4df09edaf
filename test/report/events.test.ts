// The recorder against a real API server, with a clock that the test moves.
import { pino } from 'pino';
import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { conditionOn } from '../../src/core/condition.ts';
import { connect } from '../../src/kube/client.ts';
import type { Waiting } from '../../src/plan/status/problems.ts';
import { EventRecorder } from '../../src/report/event-recorder.ts';
import { type Cluster, startCluster } from '../support/cluster.ts';

const MINUTE = 60_000;
const WEB = { apiVersion: 'v1', kind: 'Service', namespace: 'default', name: 'web', uid: 'web' };
const CAPPED = conditionOn(WEB, { reason: 'CapReached', message: 'Full.', fix: 'Raise it.' });
const WAITING = { waiting: [CAPPED as Waiting], conditions: [] };
const ORDER = { type: 'order', pool: 'main', subject: '4 IPv4 addresses', reason: 'none is free' } as const;

let cluster: Cluster;
let skipped = 0;
for (const clock of [Date, performance]) {
  const realNow = clock.now.bind(clock);
  const spy = vi.spyOn(clock, 'now').mockImplementation(() => realNow() + skipped);
  afterAll(() => spy.mockRestore());
}

beforeAll(async () => void (cluster = await startCluster({ target: 'kube-vip', allocator: false })));
afterEach(() => cluster.reset());
afterAll(() => cluster?.stop());

function start(kubeconfig = cluster.poolsyncKubeconfig, giveWay?: () => Promise<void>) {
  const client = connect({ kubeconfig });
  const poolRef = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', namespace: 'default', name });
  const api = { write: client.write.bind(client), get: (path: string) => client.get<object>(path), giveWay };
  const recorder = new EventRecorder(pino({ enabled: false }), poolRef, api);
  return {
    recorder,
    /** One pass after this many minutes. Resolves to the count of each Event. */
    async after(minutes: number, problems: Parameters<EventRecorder['planned']>[0] = WAITING) {
      skipped += minutes * MINUTE;
      recorder.planned(problems);
      await recorder.flush();
      return (await cluster.events()).map(({ count }) => count);
    },
  };
}
const NOTHING = { waiting: [], conditions: [] };

test('the Event of a waiting Service is renewed every 30 minutes, also across a restart and once it has expired', async () => {
  const first = start();
  expect([await first.after(0), await first.after(29), await first.after(2)]).toEqual([[1], [1], [2]]);
  const second = start();
  expect([await second.after(20), await second.after(11)]).toEqual([[2], [3]]);
  expect(await cluster.writes()).toHaveLength(3);

  const [{ metadata }] = await cluster.events();
  await cluster.api.delete(`/api/v1/namespaces/default/events/${metadata.name}`);
  expect(await second.after(31)).toEqual([1]);
});

test('another problem is told once while it lasts, and counted when it comes back', async () => {
  const { after } = start();
  const problem = { waiting: [], conditions: [CAPPED] };
  expect([await after(0, problem), await after(90, problem)]).toEqual([[1], [1]]);
  expect([await after(1, NOTHING), await after(0.1, problem)]).toEqual([[1], [1]]);
  expect([await after(1, NOTHING), await after(2, problem)]).toEqual([[1], [2]]);
});

test('like orders are counted, and those past the rate limit are added later', async () => {
  const { recorder, after } = start();
  for (let count = 0; count < 3; count++) recorder.acted(ORDER);
  expect(await after(0, NOTHING)).toEqual([3]);
  for (let count = 0; count < 97; count++) recorder.acted(ORDER);
  expect([await after(0, NOTHING), await after(6, NOTHING)]).toEqual([[25], [100]]);
  expect(await cluster.writes()).toHaveLength(26);
});

test('a run of Events gives way once, before its first request', async () => {
  const requestsAtEachWait: number[] = [];
  await cluster.clearRequests();
  const { recorder } = start(undefined, async () => void requestsAtEachWait.push((await cluster.requests()).length));
  for (const subject of ['one', 'two', 'three']) recorder.acted({ ...ORDER, subject });
  await recorder.flush();
  expect([requestsAtEachWait, (await cluster.events()).length]).toEqual([[0], 3]);
});
