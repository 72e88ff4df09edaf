import { expect, onTestFinished, test } from 'vitest';
import { pathOf, type KubeClient } from '../../src/kube/client.ts';
import { Election, LEASE, leaseHolder } from '../../src/kube/lease.ts';
import { hang, heldReply, isAny, isWrite, loseReply, reset } from '../support/fault-proxy.ts';
import { eventually, sleep } from '../support/wait.ts';
import { clientFor, useCluster } from './setup.ts';

const setup = useCluster();
const QUICK = { leaseMs: 1500, renewDeadlineMs: 1000, retryMs: 100 };
/** No Lease runs out within a test, and no slow request is given up. */
const PATIENT = { leaseMs: 600_000, renewDeadlineMs: 400_000, retryMs: 100 };
const leasePath = (namespace: string) => pathOf(LEASE, namespace, 'poolsync');

function candidate(client: KubeClient, namespace: string, identity: string, timings = QUICK) {
  const troubles: string[] = [];
  const election = new Election(client, { namespace, identity, timings, onTrouble: (line) => troubles.push(line) });
  const cancel = new AbortController();
  const leading = election.acquire(cancel.signal);
  leading.catch(() => {});
  onTestFinished(() => election.release());
  return { election, leading, troubles, cancel };
}

const leaseOf = (namespace: string, holderIdentity: string, renewTime: string) => ({
  ...{ apiVersion: LEASE.apiVersion, kind: LEASE.kind, metadata: { name: 'poolsync', namespace } },
  spec: { holderIdentity, renewTime, leaseDurationSeconds: 1 },
});

test('of two candidates one leads, with three verbs, and hands over without the Lease running out', async () => {
  const { cluster, api, namespace, grant } = await setup();
  await grant({ apiGroups: ['coordination.k8s.io'], resources: ['leases'], verbs: ['get', 'create', 'patch'] });
  const client = clientFor(cluster.writeKubeconfig(cluster.poolsyncToken));
  await eventually(() => client.get(leasePath(namespace)));
  const both = ['a', 'b'].map((identity) => candidate(client, namespace, identity, PATIENT));
  const leader = await Promise.race(both.map((each) => each.leading.then(() => each)));
  const standby = both.find((each) => each !== leader)!;
  await eventually(() => expect(standby.election.holder).toBe(leader.election.holder));
  expect([leader.election.mayAct(), standby.election.mayAct()]).toEqual([true, false]);
  await leader.election.release();
  await standby.leading;
  expect([leader.election.mayAct(), standby.election.mayAct()]).toEqual([false, true]);
  expect(await api.get(leasePath(namespace))).toMatchObject({
    metadata: { labels: { 'app.kubernetes.io/managed-by': 'poolsync' } },
    spec: { holderIdentity: standby.election.holder, leaseTransitions: 1 },
  });
  expect(both.flatMap((each) => each.troubles)).toEqual([]);
});

test('a holder that renews keeps the Lease, although its clock is decades behind', async () => {
  const { api, client, namespace } = await setup();
  const renew = (tick: number) => api.apply(leaseOf(namespace, 'slow', `1990-01-01T00:00:${tick}.000000Z`));
  await renew(10);
  const { election, leading, cancel } = candidate(client, namespace, 'a');
  const alive = leaseHolder(client, namespace, QUICK);
  for (let tick = 11; tick < 30; tick++) await Promise.all([renew(tick), sleep(100)]);
  expect([election.holder, election.mayAct(), await alive]).toEqual(['slow', false, 'slow']);
  cancel.abort();
  await expect(leading).rejects.toThrow(/abort/);
});

test('a dead holder is replaced after a whole lease, although its clock was centuries ahead', async () => {
  const { api, client, namespace } = await setup();
  expect(await leaseHolder(client, namespace)).toBeUndefined();
  await api.apply(leaseOf(namespace, 'dead', '2999-01-01T00:00:00.000000Z'));
  expect(await leaseHolder(client, namespace, { ...QUICK, leaseMs: 300 })).toBeUndefined();
  const began = performance.now();
  await candidate(client, namespace, 'a').leading;
  expect(performance.now() - began).toBeGreaterThanOrEqual(QUICK.leaseMs);
});

test('a leader that is cut off stops acting before another starts, and later learns that it lost', async () => {
  const { cluster, client, proxy, namespace } = await setup();
  const a = candidate(client, namespace, 'a');
  await a.leading;
  const b = candidate(clientFor(cluster.kubeconfig), namespace, 'b');
  proxy.inject(isAny, hang, Infinity);
  await b.leading;
  expect(a.election.mayAct()).toBe(false);
  expect(a.troubles[0]).toMatch(/no answer about the Lease/);
  proxy.heal();
  await a.election.lost;
  await a.election.release();
  expect(await leaseHolder(client, namespace)).toBe('b');
});

test('a leader carries on after an outage and a lost reply', async () => {
  const { client, proxy, namespace } = await setup();
  const { election, leading } = candidate(client, namespace, 'a');
  await leading;
  proxy.inject(isAny, reset, Infinity);
  await eventually(() => expect(election.mayAct()).toBe(false));
  proxy.heal();
  proxy.inject(isWrite, loseReply);
  await eventually(() => expect(election.mayAct()).toBe(true));
});

test('a deleted Lease is recreated by its holder, not seized by the standby', async () => {
  const { cluster, api, client, proxy, namespace } = await setup();
  await candidate(client, namespace, 'a', PATIENT).leading;
  const b = candidate(clientFor(cluster.kubeconfig), namespace, 'b', PATIENT);
  await eventually(() => expect(b.election.holder).toBe('a'));
  proxy.inject(isAny, reset, Infinity);
  await api.delete(leasePath(namespace));
  await eventually(() => expect(b.election.holder).toBeUndefined());
  proxy.heal();
  await eventually(() => expect(b.election.holder).toBe('a'));
});

test('the right to act is timed from when the renewal was sent', async () => {
  const { client, proxy, namespace } = await setup();
  const held = heldReply();
  proxy.inject(isWrite, held.fault);
  proxy.inject(isWrite, hang, Infinity);
  const { election, leading } = candidate(client, namespace, 'a', { ...QUICK, renewDeadlineMs: 2500 });
  await held.answered;
  const deadline = sleep(2510);
  await sleep(300);
  held.deliver();
  await Promise.all([leading, deadline]);
  expect(election.mayAct()).toBe(false);
  proxy.heal();
});

test('release gives up on a server that does not answer', async () => {
  const { client, proxy, namespace } = await setup({ deadlineMs: 600_000 });
  const { election, leading, troubles } = candidate(client, namespace, 'a', PATIENT);
  await leading;
  proxy.inject(isAny, hang, Infinity);
  await election.release();
  expect(troubles).toEqual([expect.stringMatching(/left to run out/)]);
});

test('missing rights or a missing namespace end the wait', async () => {
  const { cluster, client, namespace } = await setup();
  await expect(candidate(client, 'absent', 'a').leading).rejects.toThrow(/namespaces "absent" not found/);
  const powerless = clientFor(cluster.writeKubeconfig(cluster.poolsyncToken));
  await expect(candidate(powerless, namespace, 'a').leading).rejects.toThrow(/grant "get" on "leases"/);
});
