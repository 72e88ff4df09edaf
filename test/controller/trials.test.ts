import { expect, test } from 'vitest';
import { Retries } from '../../src/controller/retries.ts';
import { Trials } from '../../src/controller/trials.ts';
import { KubeError } from '../../src/kube/cluster.ts';
import type { Json } from '../support/api.ts';

function setUp() {
  const server = { now: 0, status: undefined as number | undefined, asked: [] as Json[] };
  const now = () => server.now;
  const retries = new Retries({ now, random: () => 1 } as Json);
  const trials = new Trials(retries, {
    now,
    failed: (change, error) => void retries.failed(change, error),
    async write(write) {
      server.asked.push(write);
      if (server.status) throw new KubeError('no', server.status);
    },
  });
  const trialOf = (name: string): Json => ({
    key: name,
    pools: [],
    steps: [{ write: { name } }],
    whenRefused: (message: string) => ({ message }),
  });
  /** Resolves to whether the plan must be dropped. */
  async function pass(...names: string[]) {
    const outcomes: boolean[] = [];
    for (const trial of trials.due(names.map(trialOf))) outcomes.push(await trials.run(trial));
    return outcomes.includes(true);
  }
  return { server, retries, pass };
}

test('a write that passes is tried once, as a dry run', async () => {
  const { server, pass } = setUp();
  expect([await pass('a'), await pass('a')]).toEqual([false, false]);
  expect(server.asked).toEqual([{ name: 'a', isDryRun: true }]);
});

test('a refusal drops the plan, outlasts an outage, and ends with the first success', async () => {
  const { server, retries, pass } = setUp();
  const seen: Json[] = [];
  for (const status of [403, 403, 500, undefined]) {
    Object.assign(server, { status, now: server.now + 60_000 });
    seen.push([await pass('a'), retries.refusals.has('a')]);
  }
  expect(seen).toEqual([
    [true, true],
    [false, true],
    [false, true],
    [true, false],
  ]);
});

test('a dry run without a verdict holds nothing up, and the others wait', async () => {
  const { server, retries, pass } = setUp();
  server.status = 500;
  expect([await pass('a', 'b'), await pass('a', 'b'), server.asked.length, retries.all]).toEqual([false, false, 1, []]);
  Object.assign(server, { status: undefined, now: 30_000 });
  await pass('a', 'b');
  expect(server.asked.map(({ name }) => name)).toEqual(['a', 'a', 'b']);
});
