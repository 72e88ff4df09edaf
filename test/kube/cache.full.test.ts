import type { ServerResponse } from 'node:http';
import { describe, expect, onTestFinished, test } from 'vitest';
import type { KubeClient } from '../../src/kube/client.ts';
import { EVENT, type Resource } from '../../src/kube/cluster.ts';
import { Cache, type MirrorOptions } from '../../src/kube/cache.ts';
import { heldReply, isList, isWatch, isWrite, refuse, statusObject } from '../support/fault-proxy.ts';
import { eventually, sleep } from '../support/wait.ts';
import { clientFor, useCluster } from './setup.ts';

const setup = useCluster();

async function load(client: KubeClient, resources: Resource[], timings: MirrorOptions['timings'] = {}) {
  const troubles: string[] = [];
  /** The first resource's records at each onChange. */
  const changes: (readonly unknown[])[] = [];
  const cache: Cache = new Cache(client, resources, {
    onChange: () => changes.push(cache.records(resources[0]!)),
    onTrouble: (message) => troubles.push(message),
    timings,
  });
  onTestFinished(() => cache.stop());
  await cache.load();
  changes.length = 0;
  const shows = (...records: unknown[]) =>
    eventually(() => expect([cache.records(resources[0]!), cache.staleness()]).toEqual([records, undefined]));
  return {
    cache,
    troubles,
    changes,
    shows,
    goesStale: () => eventually(() => expect(cache.staleness()).toBeDefined()),
  };
}

async function watching(timings: MirrorOptions['timings'] = {}) {
  const context = await setup({ pageSize: 2 });
  await context.put('a');
  const loaded = await load(context.client, [context.maps], timings);
  loaded.cache.watch();
  await eventually(() => expect(context.proxy.openWatches()).toBe(1));
  return { ...context, ...loaded };
}

describe('records', () => {
  test('follow the server in a stable order, and only real changes count', async () => {
    const { api, mapsPath, cache, maps, put, shows, changes } = await watching();
    const before = cache.records(maps);
    await api.patch(`${mapsPath}/a`, { metadata: { labels: { unread: 'yes' } } });
    await cache.refresh();
    expect(cache.records(maps)).toBe(before);
    await put('c');
    await put('b');
    await api.delete(`${mapsPath}/a`);
    await shows('b=1', 'c=1');
    expect(changes).toEqual([
      ['a=1', 'c=1'],
      ['a=1', 'b=1', 'c=1'],
      ['b=1', 'c=1'],
    ]);
  });

  test('a new resourceVersion alone is stored quietly, and `previous` belongs to one UID', async () => {
    const { api, client, maps, mapsPath, put } = await setup();
    let births = 0;
    const versions: Resource<{ birth: number; resourceVersion?: string }> = {
      ...maps,
      read: ({ metadata }, previous) => ({
        birth: previous?.birth ?? ++births,
        resourceVersion: metadata?.resourceVersion,
      }),
    };
    await put('a');
    const { cache, changes } = await load(client, [versions]);
    const [{ metadata }] = await put('a', '2');
    await cache.refresh();
    expect(cache.records(versions)).toEqual([{ birth: 1, resourceVersion: metadata.resourceVersion }]);
    expect(changes).toEqual([]);
    await api.delete(`${mapsPath}/a`);
    await put('a');
    await cache.refresh();
    expect(changes).toMatchObject([[{ birth: 2 }]]);
  });

  test('one named object needs rights to that name only', async () => {
    const { cluster, maps, put, grant } = await setup();
    await grant({ apiGroups: [''], resources: ['configmaps'], resourceNames: ['a'], verbs: ['list', 'watch'] });
    const client = clientFor(cluster.writeKubeconfig(cluster.poolsyncToken));
    const { cache, shows } = await eventually(() => load(client, [{ ...maps, name: 'a' }]));
    cache.watch();
    await put('b');
    await put('a');
    await shows('a=1');
  });

  test('a list that fails on a later page changes nothing, and is tried again', async () => {
    const { proxy, cache, maps, put, shows } = await watching();
    proxy.seizeWatches();
    for (const name of 'bc') await put(name);
    proxy.inject(({ url }) => url.searchParams.has('continue'), refuse(500));
    await expect(cache.refresh()).rejects.toMatchObject({ status: 500 });
    expect(cache.records(maps)).toEqual(['a=1']);
    expect(cache.staleness()).toMatch(/cannot list configmaps/);
    await shows('a=1', 'b=1', 'c=1');
  });

  test('a refresh does not settle for a list that had already begun', async () => {
    const { proxy, cache, maps, put } = await watching();
    const held = heldReply();
    proxy.inject(isList, held.fault);
    proxy.inject(isWatch, () => {}, Infinity);
    const early = cache.refresh();
    await held.answered;
    await put('b');
    const late = cache.refresh(maps);
    held.deliver();
    await Promise.all([early, late]);
    expect(cache.records(maps)).toEqual(['a=1', 'b=1']);
  });
});

describe('a watch', () => {
  const gone = `${JSON.stringify({ type: 'ERROR', object: statusObject(410) })}\n`;

  test.each<[string, (response: ServerResponse) => unknown]>([
    ['hangs', () => {}],
    ['is cut in mid-line', (response) => response.write('{"type":"ADD', () => response.destroy())],
    ['ends in mid-line', (response) => response.end('{"type":"ADD')],
    ['carries a line that is no JSON', (response) => response.write('<html>\n')],
    ['carries a 410', (response) => response.end(gone)],
  ])('that %s leaves the view stale until a list has caught up', async (_name, fault) => {
    const { proxy, put, cache, shows, goesStale } = await watching({ timeoutSeconds: 1, graceMs: 500 });
    const held = heldReply();
    proxy.inject(isList, held.fault);
    proxy.seizeWatches(fault);
    await put('b');
    await goesStale();
    await held.answered;
    expect(cache.staleness()).toBeDefined();
    held.deliver();
    await shows('a=1', 'b=1');
    await put('c');
    await shows('a=1', 'b=1', 'c=1');
  });

  test.each([410, 429, 503])('refused with %i recovers and says so, although no record changed', async (code) => {
    const { proxy, changes, troubles, shows } = await watching();
    proxy.inject(isWatch, refuse(code, code === 429 ? { 'retry-after': '0' } : {}), code === 429 ? 4 : 1);
    proxy.seizeWatches((response) => response.end());
    await eventually(() => expect(changes).toEqual([['a=1']]));
    await shows('a=1');
    expect(troubles).toHaveLength(code === 410 ? 0 : 1);
  });

  test('that keeps getting 429 is stale meanwhile, and resumes without a list', async () => {
    const { proxy, put, shows, goesStale } = await watching();
    proxy.inject(isWatch, refuse(429, { 'Retry-After': '0' }), 12);
    proxy.seizeWatches((response) => response.end());
    await goesStale();
    await put('b');
    await shows('a=1', 'b=1');
    expect(proxy.seen.filter(isList)).toHaveLength(1);
  });

  test('that closes cleanly resumes from its bookmark, without a list or staleness', async () => {
    const { proxy, put, changes, shows, troubles } = await watching({ timeoutSeconds: 1 });
    const watched = () => proxy.seen.filter(isWatch).map(({ url }) => url.searchParams.get('resourceVersion'));
    await eventually(() => expect(watched().length).toBeGreaterThan(1));
    await put('b');
    await shows('a=1', 'b=1');
    expect([changes.length, troubles.length, proxy.seen.filter(isList).length]).toEqual([1, 0, 1]);
    const bookmark = { type: 'BOOKMARK', object: { metadata: { resourceVersion: '99999' } } };
    proxy.inject(isWatch, (response) => response.end(`${JSON.stringify(bookmark)}\n`));
    await eventually(() => expect(watched()).toContain('99999'));
  });

  test('that always ends at once does not spin', async () => {
    const { proxy, troubles } = await watching();
    proxy.inject(isWatch, (response) => response.end(), Infinity);
    proxy.seizeWatches((response) => response.end());
    await eventually(() => expect(troubles[0]).toMatch(/each stream ends at once/));
    await sleep(1000);
    expect(proxy.seen.length).toBeLessThan(30);
  });

  test('makes no more requests once stopped', async () => {
    const { proxy, cache, goesStale } = await watching();
    proxy.seizeWatches((response) => response.destroy());
    await goesStale();
    cache.stop();
    await sleep(100);
    const requests = proxy.seen.length;
    await sleep(500);
    expect(proxy.seen).toHaveLength(requests);
  });

  test('survives a restart of the API server', async () => {
    const { cluster, maps, put } = await setup();
    const { cache, shows, goesStale, troubles } = await load(clientFor(cluster.kubeconfig), [maps]);
    cache.watch();
    await cluster.stopApiServer();
    await goesStale();
    await cluster.startApiServer();
    await put('a');
    await shows('a=1');
    expect(troubles.join()).toMatch(/no usable answer from/);
  });
});

describe('a write', () => {
  test('shows at once in each resource that covers it', async () => {
    const { client, maps, namespace, create, merge, remove } = await setup();
    const resources = [maps, { ...maps, name: 'a' }, { ...maps, name: 'b' }, { ...maps, namespace: 'default' }];
    const { cache, changes } = await load(client, resources);
    const all = () => resources.map((resource) => cache.records(resource));
    await cache.write(create('a'));
    await cache.write(merge('a', '2'));
    await cache.write(merge('a', '2'));
    await cache.write({ kind: EVENT, namespace, name: 'e', verb: 'create', body: { involvedObject: { namespace } } });
    expect(all()).toEqual([['a=2'], ['a=2'], [], []]);
    expect(changes).toHaveLength(2);
    await cache.write(remove('a'));
    expect(all()).toEqual([[], [], [], []]);
  });

  test.each(['merge', 'delete'])('by %s is not undone by older events', async (verb) => {
    const { api, client, proxy, maps, mapsPath, put, merge, remove } = await setup();
    await put('a');
    const { cache, changes, shows } = await load(client, [maps]);
    const held = heldReply();
    proxy.inject(isWatch, held.fault);
    cache.watch();
    await held.answered;
    await api.delete(`${mapsPath}/a`);
    await put('a', 'old');
    await cache.write(verb === 'merge' ? merge('a', 'new') : remove('a'));
    held.deliver();
    await put('z');
    const written = verb === 'merge' ? ['a=new'] : [];
    await shows(...written, 'z=1');
    expect(changes).toEqual([written, [...written, 'z=1']]);
  });

  test('is not undone by an older list', async () => {
    const { client, proxy, maps, put, create, merge } = await setup();
    await put('a');
    const { cache } = await load(client, [maps]);
    const held = heldReply();
    proxy.inject(isList, held.fault);
    const refreshed = cache.refresh();
    await held.answered;
    await cache.write(merge('a', '2'));
    await cache.write(create('b'));
    held.deliver();
    await refreshed;
    expect(cache.records(maps)).toEqual(['a=2', 'b=1']);
  });

  test('whose answer is late does not bring back what was deleted since', async () => {
    const { api, proxy, cache, maps, mapsPath, merge, shows } = await watching();
    const held = heldReply();
    proxy.inject(isWrite, held.fault);
    const written = cache.write(merge('a', '2'));
    await held.answered;
    await api.delete(`${mapsPath}/a`);
    await shows();
    held.deliver();
    await written;
    expect(cache.records(maps)).toEqual([]);
  });
});

describe('an optional resource', () => {
  const optionalFor = 'do something new';

  test('without its CRD has no records, says why, and holds nothing up', async () => {
    const { client, maps, put } = await setup();
    const absent = { apiVersion: 'example.com/v1', kind: 'Absent', plural: 'absents', optionalFor, read: () => 1 };
    const { cache, shows, troubles } = await load(client, [maps, absent]);
    cache.watch();
    await put('a');
    await cache.refresh();
    await shows('a=1');
    expect([cache.records(absent), troubles]).toEqual([[], []]);
    expect(cache.whyUnreadable(absent)).toContain('the CRD for Absent');
    expect(cache.whyUnreadable(maps)).toBeUndefined();
  });

  test('follows its rights as they come and go, and is polled if it may only be listed', async () => {
    const { cluster, maps, put, grant } = await setup();
    const optional = { ...maps, optionalFor };
    await put('a');
    const { cache, shows } = await load(clientFor(cluster.writeKubeconfig(cluster.poolsyncToken)), [optional], {
      pollMs: 50,
    });
    cache.watch();
    expect(cache.whyUnreadable(optional)).toContain('grant "list" on "configmaps"');
    await grant({ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] });
    await shows('a=1');
    await put('b');
    await shows('a=1', 'b=1');
    expect(cache.whyUnreadable(optional)).toBeUndefined();
    await grant({ apiGroups: [''], resources: ['configmaps'], verbs: ['get'] });
    await shows();
    expect(cache.whyUnreadable(optional)).toBeDefined();
  });
});
