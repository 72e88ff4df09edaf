// Followers on a virtual clock. The provider answers after 100 ms, and locks an address for the second that a move takes.
import { expect, test } from 'vitest';
import { readConfig } from '../../../src/config/config.ts';
import { Follower } from '../../../src/controller/follower.ts';
import { scopeOf } from '../../../src/controller/scope.ts';
import type { Condition } from '../../../src/core/condition.ts';
import { ProviderError } from '../../../src/providers/contract.ts';
import { Clock } from '../../simulation/clock.ts';
import { Store } from '../../simulation/store.ts';

const HOUR = 3_600_000;
const ALLOWANCE = 3600;
const VIP_HOST = 'kube-vip.io/vipHost';

/** Each Service, as `name` or `namespace/name`, has an address of its own at the node `a`. There is no ledger. */
async function site(services = ['web'], { target = 'kube-vip', standbys = 0, announcer = 'a' } = {}) {
  const [clock, store] = [new Clock(), new Store()];
  const cloud = {
    servers: ['a', 'b', 'c'],
    actionMs: 1000,
    /** Calls left of the allowance, which does not refill. */
    left: Infinity,
    errors: {} as Record<string, ProviderError | undefined>,
    failingActions: 0,
    /** The next assign gets no answer, and is carried out after this time. */
    lateMs: 0,
  };
  const blocks = services.map((_, n) => ({
    id: String(n),
    cidr: { first: 0x0a00_0001n + BigInt(n), last: 0n },
    owner: { cluster: 'ours', pool: 'public', order: '' },
    server: 'a' as string | undefined,
    isLocked: false,
  }));
  const ended = new Map<string, ProviderError | undefined>();
  const calls: { type: string; at: number; server?: string }[] = [];
  const told: string[] = [];
  async function call<T>(type: string, result: () => T, server?: string) {
    calls.push({ type, at: clock.now, server });
    await clock.sleep(100);
    if (cloud.left-- <= 0) throw new ProviderError('unavailable', 'rate limit');
    if (cloud.errors[type]) throw cloud.errors[type];
    return result();
  }
  function start(id: string, server: string) {
    const [block, ticket] = [blocks[Number(id)]!, `${id} ${clock.now}`];
    if (block.isLocked) return { outcome: 'blocked' };
    block.isLocked = true;
    clock.after(cloud.actionMs, () => {
      const fails = cloud.failingActions-- > 0;
      Object.assign(block, { isLocked: false }, fails ? {} : { server });
      ended.set(ticket, fails ? new ProviderError('unavailable', 'action_failed') : undefined);
    });
    return { outcome: 'accepted', ticket };
  }
  const router = {
    get spare() {
      return Math.min(1, cloud.left / ALLOWANCE);
    },
    servers: () => call('servers', () => new Map(cloud.servers.map((node) => [node, node]))),
    blocks: () => call('blocks', () => structuredClone(blocks)),
    ended: (tickets: string[]) => call('ended', () => new Map([...ended].filter(([id]) => tickets.includes(id)))),
    async move(id: string, server: string) {
      if (!cloud.lateMs) return call('move', () => start(id, server), server);
      clock.after(cloud.lateMs, () => start(id, server));
      cloud.lateMs = 0;
      await clock.sleep(5000);
      throw new ProviderError('unclear', 'no reply');
    },
  };
  const config = {
    ...readConfig({ target: { type: target } }, 'test', {}),
    providers: new Map([['cloud', { router }]]),
  };
  const scope = scopeOf(config as never, { id: 'ours', families: [4] });

  function startReplica(isLeader: boolean) {
    const views = new Map<unknown, Map<string, unknown>>();
    const replica = { isLeader, isAlive: true, watch: 'live', conditions: [] as readonly Condition[], pass };
    const list = (resource) => {
      const before = views.get(resource);
      const read = (object) => resource.read(object, before?.get(object.metadata.name), clock.now);
      views.set(resource, new Map(store.list(resource.plural).map((each) => [each.metadata.name, read(each)])));
    };
    const view = {
      records(resource) {
        if (replica.watch === 'live') list(resource);
        return [...views.get(resource)!.values()];
      },
      staleness: () => undefined,
      refresh: (resource) => clock.sleep(replica.watch === 'cut off' ? 100 * HOUR : 10).then(() => list(resource)),
    };
    const leader = { workers: [], alsoReport: (conditions) => (replica.conditions = conditions) };
    const follower = new Follower({
      ...{ scope, cluster: view, announcements: view, endpoints: view },
      leader: () => (replica.isLeader ? leader : undefined),
      runtime: { now: () => clock.now, signal: () => undefined, wake: () => passIn(0) },
      reporter: { acted: ({ subject }) => told.push(subject), called() {} },
    } as never);
    let cancel = () => {};
    function passIn(ms: number) {
      cancel();
      if (ms < Infinity) cancel = clock.after(ms, pass);
    }
    function pass() {
      if (replica.isAlive) passIn(follower.pass().wakeAt - clock.now);
    }
    store.onChange = ((others) => (plural) => (others(plural), passIn(0)))(store.onChange);
    passIn(0);
    return replica;
  }

  const metadataOf = (service: string) => {
    const [name, namespace = 'default'] = service.split('/').reverse();
    return { name: name!, namespace };
  };
  function create(service: string, n: number) {
    const ip = `10.0.0.${n + 1}`;
    store.put('services', {
      metadata: { ...metadataOf(service), annotations: { 'kube-vip.io/loadbalancerIPs': ip } },
      spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ipFamilies: ['IPv4'], ports: [{ port: 80 }] },
      status: { loadBalancer: { ingress: [{ ip }] } },
    });
  }
  /** As kube-vip does, and MetalLB before 0.16 when the last announcer has died. */
  function announce(node: string, which = services) {
    for (const { name, namespace } of which.map(metadataOf)) {
      const managedFields = [{ time: new Date(clock.now).toISOString(), fieldsV1: { [`f:${VIP_HOST}`]: {} } }];
      const status = { node: 'a', serviceName: name, serviceNamespace: namespace };
      if (target === 'kube-vip')
        store.merge('services', name, { metadata: { annotations: { [VIP_HOST]: node }, managedFields } });
      else store.put('servicel2statuses', { metadata: { name, labels: { 'metallb.io/node': node } }, status });
    }
  }
  const wait = (ms: number) => clock.advance(ms, () => {});

  services.forEach(create);
  if (announcer) announce(announcer);
  const replicas = Array.from({ length: 1 + standbys }, (_, n) => startReplica(n === 0));
  await wait(2000);
  const began = clock.now;
  calls.length = 0;
  const count = (type: string) => calls.filter((each) => each.type === type).length;
  return {
    ...{ cloud, store, blocks, calls, count, told, wait, create, announce, startReplica },
    leader: replicas[0]!,
    standby: replicas[1]!,
    setReady: (name: string, ready: boolean) =>
      store.put('endpointslices', {
        metadata: { name, namespace: 'default', labels: { 'kubernetes.io/service-name': name } },
        endpoints: [{ conditions: { ready } }],
      }),
    /** Such as "b at 0". */
    assigns: () => calls.filter(({ type }) => type === 'move').map(({ server, at }) => `${server} at ${at - began}`),
    places: (from = 0) => [...new Set(blocks.slice(from).map(({ server }) => server))].join(),
    problems: () => replicas[0]!.conditions.map(({ reason, scope, severity }) => `${severity} ${reason} ${scope.name}`),
  };
}

const many = (count: number, prefix = 'web') => Array.from({ length: count }, (_, n) => `${prefix}-${n}`);

test.for(['metallb', 'kube-vip'])('on %s each new announcer is followed at once, with no ledger', async (target) => {
  const { announce, wait, assigns, places, told } = await site(['web'], { target });
  for (const node of ['b', 'c']) {
    announce(node);
    await wait(10_000);
    expect(places()).toBe(node);
  }
  expect(assigns()).toEqual(['b at 0', 'c at 10000']);
  expect(told).toEqual(['10.0.0.1 to server b', '10.0.0.1 to server c']);
});

test("an address with another cluster's tags is left alone", async () => {
  const { announce, wait, assigns, blocks, leader, startReplica } = await site();
  [blocks[0]!.owner.cluster, leader.isAlive] = ['theirs', false];
  startReplica(true);
  announce('b');
  await wait(60_000);
  expect(assigns()).toEqual([]);
});

test('a host name in capitals finds its server', async () => {
  const { announce, wait, places } = await site();
  announce('B');
  await wait(2000);
  expect(places()).toBe('b');
});

test.for([
  ['lives', ['b at 0', 'b at 0']],
  ['is dead', ['b at 0']],
] as const)('beside a standby, a failover while the leader %s sends %j', async ([state, expected]) => {
  const { cloud, announce, wait, assigns, places, told, leader } = await site(['web'], { standbys: 1 });
  [cloud.actionMs, leader.isAlive] = [2500, state === 'lives'];
  announce('b');
  await wait(HOUR / 2);
  expect([assigns(), places(), told.length]).toEqual([expected, 'b', 1]);
});

test.for(['hung', 'cut off'])('a leader whose watch is %s does not take an address back', async (watch) => {
  const { announce, wait, assigns, places, leader } = await site(['web'], { standbys: 1 });
  announce('b');
  await wait(3000);
  leader.watch = watch;
  announce('c');
  await wait(120_000);
  expect([assigns().slice(2), places()]).toEqual([expect.not.arrayContaining([expect.stringMatching(/^b/)]), 'c']);
});

test('a replica that is cut off stops repeating a failed assign', async () => {
  const { cloud, announce, wait, places, leader } = await site();
  cloud.errors.move = new ProviderError('unavailable', 'maintenance');
  announce('b');
  await wait(100);
  leader.watch = 'cut off';
  await wait(5000);
  cloud.errors.move = undefined;
  await wait(120_000);
  expect(places()).toBe('a');
});

test("replicas that trust different namespaces do not fight, and the leader's view stands", async () => {
  const { store, create, announce, wait, assigns, places, startReplica } = await site();
  create('other/older', 0);
  store.merge('services', 'web', { metadata: { creationTimestamp: '2026-01-02T00:00:00Z' } });
  announce('c', ['other/older']);
  await wait(1000);
  announce('b');
  startReplica(false);
  await wait(HOUR / 2);
  expect(places()).toBe('b');
  expect(assigns()).toHaveLength(1);
});

test.for(['its time in managedFields', 'its endpoints'])(
  "after a restart, an idle sharer's old annotation is told by %s",
  async (sign) => {
    const { store, create, announce, setReady, wait, assigns, leader, startReplica } = await site();
    create('idle', 0);
    announce('a', ['idle']);
    if (sign === 'its endpoints') setReady('idle', false);
    else await wait(1000);
    announce('b');
    store.merge('services', 'idle', { metadata: { labels: { edited: 'later' } } });
    await wait(5000);
    leader.isAlive = false;
    startReplica(true);
    await wait(60_000);
    expect(assigns()).toEqual([expect.stringMatching(/^b/)]);
  },
);

test.for([8000, 45_000, 100_000])('an assign that is carried out %i ms late is undone within 30 s', async (lateMs) => {
  const { cloud, announce, wait, places, count } = await site();
  cloud.lateMs = lateMs;
  announce('b');
  await wait(50);
  announce('a');
  await wait(lateMs + 1000);
  expect(places()).toBe('b');
  await wait(25_000);
  expect([places(), count('move')]).toEqual(['a', 2]);
});

test('a second failover during the first waits only for that to end', async () => {
  const { announce, wait, places } = await site();
  announce('b');
  await wait(300);
  announce('c');
  await wait(3000);
  expect(places()).toBe('c');
});

test('an action that fails is repeated in silence, and so is an assign that meets a lock', async () => {
  const { cloud, blocks, announce, wait, places, problems } = await site(['web', 'mail']);
  [cloud.failingActions, blocks[1]!.isLocked] = [1, true];
  announce('b');
  await wait(2000);
  blocks[1]!.isLocked = false;
  expect(problems()).toEqual([]);
  await wait(4000);
  expect([places(), problems()]).toEqual(['b', []]);
});

test.for([false, true])('20 moves take 20 assigns and fewer reads; reads of actions fail: %s', async (fail) => {
  const { cloud, announce, wait, places, calls, count, told } = await site(many(20));
  cloud.actionMs = 2000;
  cloud.errors.ended = fail ? new ProviderError('unavailable', '503') : undefined;
  announce('b');
  await wait(1500);
  cloud.errors.ended = undefined;
  await wait(HOUR / 2);
  expect([places(), count('move'), told.length]).toEqual(['b', 20, 20]);
  expect(calls.length - 20).toBeLessThan(20);
});

test.for([0, 1])("with %i standbys, a namespace that flaps does not spend another's failover", async (standbys) => {
  const [noisy, quiet] = [many(48, 'noisy/n'), many(6, 'quiet/q')];
  const { cloud, announce, wait, places, problems } = await site([...noisy, ...quiet], { standbys });
  cloud.left = 360;
  for (let turn = 0; turn < 9; turn++) {
    announce(turn === 8 ? 'a' : turn % 2 ? 'c' : 'b', noisy);
    await wait(1000);
  }
  announce('b', quiet);
  await wait(1200);
  expect(places(48)).toBe('b');
  expect(problems()).toContain('error AnnouncerFlapping n-47');
  cloud.left = ALLOWANCE;
  await wait(10_000);
  expect([places(), problems()]).toEqual(['a,b', []]);
});

test.for(['c', 'nameless'])('a namespace that keeps turning to %s leaves a third of the allowance', async (other) => {
  const services = many(20);
  const { cloud, announce, wait } = await site(services);
  cloud.left = 2000;
  for (let turn = 0; turn < 250; turn++) {
    announce(Math.floor(turn / 20) % 2 ? other : 'b', [services[turn % 20]!]);
    await wait(2000);
  }
  expect(cloud.left).toBeGreaterThan(ALLOWANCE / 3);
});

test('an announcer that keeps changing is reported, and followed once it has settled', async () => {
  const { announce, wait, count, places, problems } = await site();
  for (let turn = 0; turn < 600; turn++) {
    announce(turn % 2 ? 'a' : 'b');
    await wait(100);
  }
  announce('c');
  await wait(9000);
  expect(count('move')).toBeLessThan(12);
  expect(problems()).toEqual(['error AnnouncerFlapping web']);
  await wait(5000);
  expect([places(), problems()]).toEqual(['c', []]);
});

test('50 moves that keep failing are reported, stay within the rate limit, and all go on when one does', async () => {
  const { cloud, announce, wait, calls, problems } = await site(many(50));
  cloud.errors.move = new ProviderError('unavailable', 'maintenance');
  announce('b');
  await wait(10_000);
  expect(problems()).toEqual(many(50).map((name) => `error MoveFailed ${name}`));
  await wait(HOUR / 4);
  expect(calls.length).toBeLessThan(ALLOWANCE / 2);
  cloud.errors.move = undefined;
  while (problems().length === 50) await wait(1000);
  await wait(10_000);
  expect(problems()).toEqual([]);
});

test('an address that stays locked is reported', async () => {
  const { blocks, announce, wait, problems } = await site();
  blocks[0]!.isLocked = true;
  announce('b');
  await wait(21_000);
  expect(problems()).toEqual(['error MoveFailed web']);
});

test.for(['metallb', 'kube-vip'])('on %s a ready Service that nothing announces is reported', async (target) => {
  const { announce, setReady, wait, problems } = await site(['web', 'idle', 'bare'], { target, announcer: '' });
  setReady('web', true);
  setReady('idle', false);
  await wait(19_000);
  expect(problems()).toEqual([]);
  await wait(2000);
  expect(problems()).toEqual(['error NoAnnouncer web']);
  announce('b', ['web']);
  await wait(2000);
  expect(problems()).toEqual([]);
});

test('a ready Service whose last announcer is a dead node is reported, until another takes over', async () => {
  const { store, announce, setReady, wait, problems } = await site(['web'], { target: 'metallb' });
  setReady('web', true);
  store.put('nodes', { metadata: { name: 'a' }, status: { conditions: [{ type: 'Ready', status: 'Unknown' }] } });
  await wait(21_000);
  expect(problems()).toEqual(['error NoAnnouncer web']);
  announce('b');
  await wait(100);
  expect(problems()).toEqual([]);
});

test('a node with no server is reported for Services that may be ready, at a few calls an hour', async () => {
  const { cloud, announce, setReady, wait, problems, calls, places } = await site(['web', 'idle']);
  setReady('idle', false);
  announce('z');
  await wait(1000);
  expect(problems()).toEqual(['error NoServer web']);
  await wait(HOUR);
  expect(calls.length).toBeLessThan(25);
  cloud.servers.push('z');
  await wait(305_000);
  expect([places(), problems()]).toEqual(['z', []]);
});

test('settled, a replica lists servers and addresses once an hour', async () => {
  const { wait, calls } = await site();
  await wait(HOUR);
  expect(calls.map(({ type }) => type).sort()).toEqual(['blocks', 'servers']);
});
