// What `status`, `plan`, `map` and the metrics say of one cluster in memory.
import { describe, expect, test } from 'vitest';
import { formatSpan, parseRange } from '../../src/addresses/range.ts';
import { drainingServices } from '../../src/commands/draining.ts';
import { drawArea } from '../../src/commands/map/picture.ts';
import { areasOf } from '../../src/commands/map/runs.ts';
import { poolStatuses } from '../../src/commands/status/report.ts';
import { carvedRecord } from '../../src/ledger/records.ts';
import { emptyRecord } from '../../src/ledger/types.ts';
import { initialState } from '../../src/providers/state.ts';
import { Metrics } from '../../src/report/metrics.ts';
import { outlineOf } from '../../src/report/outline.ts';
import { planInMemory } from '../plan/in-memory.ts';
import type { Json } from '../support/api.ts';
import { contextOf, OURS, pool, service } from '../support/check-context.ts';

const holder = (name: string, ip: string) => ({
  ...service(name, { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ports: [{ port: 80 }] }),
  status: { loadBalancer: { ingress: [{ ip }] } },
});
const holders = (count: number) => Array.from({ length: count }, (_, n) => holder(`on-${16 + n}`, `10.0.0.${16 + n}`));
const CARVED = ['10.0.0.16/30', '10.0.0.20/30'];

/** The pool `main` has carved 10.0.0.16 to .23 from the provider `lan`. */
function site(lan: Json, objects: Json[], settings: Json = {}, record: Json = {}) {
  const document = { providers: { lan }, pools: [{ name: 'main', provider: 'lan', ...settings }] };
  const { config, view, observation } = contextOf(document, [pool('main', CARVED, OURS), ...objects]);
  const entries = CARVED.map((cidr) => parseRange(cidr)!);
  const blocks = entries.map((cidr) => carvedRecord(cidr, initialState('lan', config.providers.get('lan')!), 0));
  const ledger = [{ ...emptyRecord('main'), blocks, entries, created: true, ...record }];
  const plan = planInMemory(config, view.records, { isFresh: true, ledger, now: 1000 });
  const areas = areasOf({ config, observation, ledger }, plan);
  return {
    plan,
    areas,
    draining: drainingServices(plan, observation.services).map(({ service }) => service),
    pools: poolStatuses({
      observation,
      ledger,
      plan,
      outline: outlineOf(config, plan.policies),
      knowsPools: true,
    } as Json),
    picture: areas.map((area) => drawArea(area, { width: 80, paint: (_, sign) => sign })).join('\n'),
  };
}

describe('a range that is cut short', () => {
  test('within a block: plan and status name the holders of the part, and no others', () => {
    const { draining, pools } = site({ ranges: '10.0.0.16-10.0.0.21' }, holders(8));
    expect(draining).toEqual(['default/on-22', 'default/on-23']);
    expect(pools[0]!.blocks.filter(({ state }) => state === 'draining')).toMatchObject([
      { cidr: '10.0.0.22/31', holders: [{ service: 'default/on-22' }, { service: 'default/on-23' }] },
    ]);
  });

  test('by a whole block: plan names its holders', () => {
    expect(site({ ranges: '10.0.0.16-10.0.0.19' }, holders(8)).draining).toEqual(
      [20, 21, 22, 23].map((last) => `default/on-${last}`),
    );
  });
});

test('what is left at a provider is the same in the metric and on the map, and its cap counts too', async () => {
  const lan = { ranges: '10.0.0.16-10.0.0.253', exclude: '10.0.0.100' };
  const { plan, picture } = site(lan, holders(5));
  const metrics = new Metrics();
  metrics.planned(plan, 1);
  expect(await metrics.registry.metrics()).toContain('provider_addresses_left{provider="lan",family="ipv4"} 229');
  expect(picture).toContain('229 unclaimed');
  expect(site({ ...lan, maxAddresses: 12 }, []).plan.stock()).toMatchObject([{ left: 4, total: 12 }]);
});

test('status lists a pool that poolsync does not manage, with its use', () => {
  const { pools } = site({ ranges: '10.0.0.16/28' }, [pool('handmade', ['10.9.0.8/30']), holder('old', '10.9.0.9')]);
  expect(pools[1]).toMatchObject({ name: 'handmade', state: 'unmanaged', usage: [{ capacity: 4, used: 1 }] });
});

describe('the map', () => {
  test('covers a range exactly once, and keeps apart what is no provider’s', () => {
    const node = {
      kind: 'Node',
      metadata: { name: 'a' },
      status: { addresses: [{ type: 'InternalIP', address: '10.0.0.30' }] },
    };
    const remembered = (last: number, by: string) => ({
      address: parseRange(`10.0.0.${last}`)!.first,
      service: `shop/${by}`,
      by,
      since: 0,
      peak: 1,
    });
    const { areas, picture } = site(
      { ranges: '10.0.0.16-10.0.0.40', exclude: '10.0.0.25' },
      [holder('web', '10.0.0.16'), holder('mail', '10.0.0.16'), node],
      {
        keep: '10.0.0.18',
        remember: '1h',
        addresses: '10.9.0.8/31',
        reservations: [{ service: 'shop/reservation', address: '10.0.0.21' }],
      },
      { remembered: [remembered(20, 'remember'), remembered(21, 'reservation')] },
    );
    const lines = areas.flatMap(({ name, runs }) =>
      runs.map((run) => [name, formatSpan(run), run.use, run.pool, run.services].filter(Boolean).join(' ')),
    );
    expect(lines).toEqual([
      'lan 10.0.0.16-10.0.0.16 held main default/mail,default/web',
      'lan 10.0.0.17-10.0.0.17 free main',
      'lan 10.0.0.18-10.0.0.18 kept main',
      'lan 10.0.0.19-10.0.0.19 free main',
      'lan 10.0.0.20-10.0.0.20 remembered main shop/remember',
      'lan 10.0.0.21-10.0.0.21 reserved main shop/reservation',
      'lan 10.0.0.22-10.0.0.23 free main',
      'lan 10.0.0.24-10.0.0.24 unclaimed',
      'lan 10.0.0.25-10.0.0.25 excluded',
      'lan 10.0.0.26-10.0.0.29 unclaimed',
      'lan 10.0.0.30-10.0.0.30 cluster',
      'lan 10.0.0.31-10.0.0.40 unclaimed',
      'main 10.9.0.8-10.9.0.9 free main',
    ]);
    expect(picture).toContain('#oKomRoo .x....C.\n');
  });

  test('has a cell for each address of a /24, and fits it on a screen however many hold one', () => {
    const lines = site({ ranges: '10.0.0.0/24' }, holders(230)).picture.split('\n');
    expect(lines.slice(1, 9).map((line) => line.slice(14).replaceAll(' ', '').length)).toEqual(Array(8).fill(32));
    expect(lines.length).toBeLessThanOrEqual(28);
    expect(Math.max(...lines.map(({ length }) => length))).toBeLessThanOrEqual(80);
  });

  test('summarises a /16 and a /64', () => {
    const { picture } = site({ ranges: ['10.0.0.0/16', '2001:db8::/64'] }, holders(2));
    expect(picture).toMatch(/2001:db8:: +to 2001:db8::ffff:ffff:ffff:ffff: about 2\^64 unclaimed/);
    expect(picture.split('\n').length).toBeLessThan(14);
  });
});
