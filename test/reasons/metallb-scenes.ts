// The reasons that come from Services, pools and MetalLB itself.
import { expect, onTestFinished } from 'vitest';
import { parseRange } from '../../src/addresses/range.ts';
import { encodeLedger } from '../../src/ledger/codec.ts';
import { emptyRecord, LEDGER_CAPACITY } from '../../src/ledger/types.ts';
import { asking } from '../e2e/metallb-fixture.ts';
import type { Cluster } from '../support/cluster.ts';
import { speakerSet } from '../support/speakers.ts';
import { allowGivingBack } from '../support/stable-addresses.ts';
import { eventually } from '../support/wait.ts';
import { applyForNow, createAll, LAN, type Scene, serve, withPools } from './scene.ts';

const INVITED = { 'poolsync.io/provider': 'lan' };
const BY_NAME = { autoAssign: false };
const BOTH_FAMILIES = { lan: { ...LAN, ranges: [...LAN.ranges, 'fd00:17::/64'] } };
const DAEMON_SETS = '/apis/apps/v1/namespaces/metallb-system/daemonsets';
const LEDGER = { name: 'poolsync-ledger' };

async function fillLedger(cluster: Cluster, room: number) {
  const blocks = Array.from({ length: LEDGER_CAPACITY - room }, (_, n) => {
    const id = `10.8.${n >> 8}.${n & 255}/32`;
    const cidr = parseRange(id)!;
    const origin = { provider: 'lan', source: 'static', kind: 'carved' } as const;
    return { id, ...origin, state: 'active', since: 0, family: 4, size: 1, cidr, usable: [cidr] } as const;
  });
  await cluster.setConfigMap({ 'ledger.json': encodeLedger([{ ...emptyRecord('old'), blocks }]) }, LEDGER);
}

const reserving = (...names: string[]) =>
  withPools({
    main: { reservations: names.map((name, n) => ({ service: `default/${name}`, address: `192.0.2.${100 + n}` })) },
  });

export const METALLB_SCENES: Scene[] = [
  {
    reasons: ['AddressReserved', 'NotGivenBack', 'RequestRefused'],
    async provoke(cluster) {
      const poolsync = await cluster.poolsync(reserving('absent', 'dns', 'web'));
      const asks = (loadBalancerIP: string) => ({ spec: { loadBalancerIP } });
      await createAll(cluster, { rival: asks('192.0.2.100'), dns: asks('192.0.2.120'), web: {} });
      return poolsync;
    },
  },
  {
    reasons: ['BadReservation'],
    async provoke(cluster) {
      await createAll(cluster, { a: {}, b: {} });
      const reservations = ['a', 'b'].map((name) => ({ service: `default/${name}`, address: '192.0.2.100' }));
      return cluster.poolsync(withPools({ main: { reservations } }));
    },
  },
  {
    reasons: ['RivalLoadBalancer'],
    async provoke(cluster) {
      const poolsync = await cluster.poolsync(withPools({ main: {} }));
      const [own] = await serve(cluster, 'shop');
      const status = { loadBalancer: { ingress: [{ ip: '203.0.113.7' }] } };
      await cluster.api.patch('/api/v1/namespaces/default/services/shop/status?fieldManager=hcloud', { status });
      await eventually(async () => expect(await cluster.addressesOf('shop')).toEqual([own]));
      return poolsync;
    },
  },
  {
    reasons: [
      'AddressTaken',
      'AddressUnobtainable',
      'FamilyUnavailable',
      'Misconfigured',
      'NoEligiblePool',
      'PoolNotAllowed',
      'PoolUnmanaged',
      'ServiceTooLarge',
      'UnknownPool',
    ],
    async provoke(cluster) {
      await cluster.createPool('theirs', ['203.0.113.1/32'], { spec: BY_NAME });
      await serve(cluster, 'holder', asking({ pool: 'theirs' }));
      await createAll(cluster, {
        taken: asking({ ip: '203.0.113.1' }),
        unobtainable: asking({ ip: '198.51.100.7' }),
        ipv6: asking({ pool: 'main', families: ['IPv6'] }),
        malformed: asking({ ip: 'soon' }),
        any: {},
        barred: asking({ pool: 'closed' }),
        crowded: asking({ pool: 'theirs' }),
        large: { spec: { type: 'ClusterIP', externalIPs: Array.from({ length: 250 }, (_, n) => `10.7.0.${n + 1}`) } },
        lost: asking({ pool: 'nowhere' }),
      });
      const closed = { ...BY_NAME, serviceAllocation: { namespaces: ['other'] } };
      return cluster.poolsync(withPools({ main: BY_NAME, closed }));
    },
  },
  {
    reasons: [
      'BadAnnotation',
      'CapReached',
      'Exhausted',
      'ManagedByGitOps',
      'NameTaken',
      'Paused',
      'Retired',
      'Unguarded',
    ],
    async provoke(cluster) {
      const argo = { 'argocd.argoproj.io/tracking-id': 'app' };
      await cluster.createPool('typo', ['203.0.113.0/32'], { annotations: { ...INVITED, 'poolsync.io/minfree': '1' } });
      await cluster.createPool('synced', ['203.0.113.1/32'], { annotations: { ...INVITED, ...argo } });
      const applied = { 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
      await cluster.createPool('applied', ['203.0.113.3/32'], { annotations: { ...INVITED, ...applied } });
      await cluster.createPool('twin', ['203.0.113.2/32']);
      for (const pool of ['capped', 'paused', 'retired']) await cluster.createService(pool, asking({ pool }));
      const pools = {
        capped: { maxAddresses: 0 },
        paused: { paused: true },
        retired: { retire: true },
        dry: { provider: 'tiny', blockSize: 1, minFree: 2 },
        twin: {},
      };
      return cluster.poolsync(withPools(pools, { tiny: { type: 'static', ranges: ['198.51.100.1/32'] } }));
    },
  },
  {
    // A kept address that the provider cannot give has no Service to wait for it.
    reasons: ['AddressUnobtainable', 'DrainWaiting', 'SettingHeldBack'],
    async provoke(cluster) {
      const main = { releaseAfter: 'never' };
      const poolsync = await cluster.poolsync(withPools({ main }, BOTH_FAMILIES));
      await serve(cluster, 'holder');
      await poolsync.stop();
      const next = { ...main, serviceAllocation: { namespaces: ['other'] }, keep: ['192.0.2.200'] };
      const lan = { ...BOTH_FAMILIES.lan, exclude: ['192.0.2.2', '192.0.2.200'] };
      return cluster.poolsync(withPools({ main: next }, { lan }));
    },
  },
  {
    reasons: ['AddressContested', 'Spilled'],
    async provoke(cluster) {
      await cluster.createPool('theirs', ['203.0.113.1/32']);
      await cluster.createService('rival', asking({ pool: 'full' }));
      const full = { ...BY_NAME, maxAddresses: 1, keep: ['192.0.2.200'] };
      const poolsync = await cluster.poolsync(
        withPools({ full, first: { minFree: 0, serviceAllocation: { priority: 1 } } }),
      );
      await eventually(async () => expect(await cluster.events('rival')).not.toEqual([]));
      await cluster.createService('owner', asking({ ip: '192.0.2.200' }));
      // Held up, poolsync cannot grow the first pool before MetalLB has looked.
      process.kill(poolsync.pid, 'SIGSTOP');
      await serve(cluster, 'spiller').finally(() => process.kill(poolsync.pid, 'SIGCONT'));
      return poolsync;
    },
  },
  {
    reasons: ['AwaitingAllocator'],
    async provoke(cluster) {
      await cluster.allocator.stop();
      const poolsync = await cluster.poolsync(withPools({ main: { minFree: 1 } }));
      await cluster.createService('web');
      return poolsync;
    },
  },
  {
    reasons: ['NoAllocator', 'OtherClass'],
    async provoke(cluster) {
      await cluster.allocator.stop();
      await createAll(cluster, {
        any: {},
        fixed: asking({ ip: '192.0.2.77' }),
        nil: { spec: { loadBalancerClass: 'nil' } },
      });
      return cluster.poolsync(withPools({ main: {} }));
    },
  },
  {
    reasons: ['PoolOverwritten', 'Renumbered'],
    async provoke(cluster) {
      await cluster.createPool('mine', ['10.0.0.1/32'], { annotations: INVITED, spec: BY_NAME });
      const poolsync = await cluster.poolsync(withPools({ main: { minFree: 1 } }));
      for (let round = 0; round < 3; round++) {
        await eventually(async () => expect(await cluster.pool('main')).toBeDefined());
        await cluster.deletePool('main');
      }
      for (const name of ['first', 'moved']) await serve(cluster, name, asking({ pool: 'mine' }));
      await cluster.deleteService('first');
      // With a mistake in the annotations nothing is restored, so the allocator is sure to act first.
      const metadata = { annotations: { 'poolsync.io/typo': '' } };
      await cluster.patchPool('mine', { metadata, spec: { addresses: ['10.0.0.1/32'] } });
      return poolsync;
    },
  },
  {
    reasons: ['AdvertisementRefused', 'NoPeer', 'NotAdvertised', 'NotAnnounceable'],
    async provoke(cluster) {
      await applyForNow(cluster, DAEMON_SETS, speakerSet());
      const pools = {
        refused: { advertise: 'bgp', advertisement: { communities: ['no-export'] } },
        routed: { advertise: 'bgp' },
        silent: { advertise: 'none' },
      };
      for (const pool of Object.keys(pools)) await cluster.createService(pool, asking({ pool }));
      await cluster.createService('ipv6', asking({ pool: 'routed', families: ['IPv6'] }));
      return cluster.poolsync(withPools(pools, BOTH_FAMILIES));
    },
  },
  {
    reasons: ['AggregationLength', 'NoSpeaker', 'SpeakerConfigInvalid'],
    async provoke(cluster) {
      const speakers = await applyForNow(cluster, DAEMON_SETS, speakerSet());
      await cluster.api.patch(`${speakers}/status`, { status: { observedGeneration: 1, numberReady: 0 } });
      await cluster.createAdvertisement('bgp', 'wide', { ipAddressPools: ['small'], aggregationLength: 28 });
      await createAll(cluster, { web: asking({ pool: 'main' }), cannot: asking({ pool: 'small' }) });
      await cluster.createAdvertisement('bgp', 'theirs', { ipAddressPools: ['other'], communities: ['no-export'] });
      return cluster.poolsync(withPools({ main: {}, small: { maxBlockSize: 8 } }));
    },
  },
  {
    reasons: ['BadConfig'],
    async provoke(cluster) {
      const poolsync = await cluster.poolsync(withPools({ main: {} }));
      poolsync.setConfig(withPools({ main: { minfree: 1 } }));
      return poolsync;
    },
  },
  {
    reasons: ['LeftoverBlocks', 'TooManyClaims'],
    async provoke(cluster) {
      await fillLedger(cluster, 1);
      await cluster.createService('fixed', asking({ ip: '192.0.2.77' }));
      return cluster.poolsync(withPools({ main: {} }));
    },
  },
  {
    reasons: ['LedgerFull'],
    async provoke(cluster) {
      await fillLedger(cluster, 0);
      await cluster.createService('web');
      return cluster.poolsync(withPools({ main: {} }));
    },
  },
  {
    reasons: ['LedgerUnreadable'],
    async provoke(cluster) {
      await cluster.setConfigMap({ 'ledger.json': '{' }, LEDGER);
      await cluster.createService('web');
      return cluster.poolsync(withPools({ main: {} }));
    },
  },
  {
    reasons: ['NamespaceMissing'],
    async provoke(cluster) {
      await cluster.createService('web');
      const config = { ...withPools({ main: {} }), target: { namespace: 'metalb-system' }, leaderElection: false };
      return Object.assign(await cluster.poolsync(config, { as: 'admin' }), { config });
    },
  },
  {
    reasons: ['AnotherInstall'],
    async provoke(cluster) {
      await cluster.cli(['run', '--once'], { config: withPools({ main: { minFree: 1 } }) });
      return { config: { ...withPools({ global: {} }), target: { type: 'kube-vip', namespace: cluster.namespace } } };
    },
  },
  {
    reasons: ['NoController'],
    async provoke(cluster) {
      await cluster.createService('web');
      return { config: withPools({ main: {} }) };
    },
  },
  {
    // As a controller of release 0.1.0 leaves things: a Lease that is renewed, and no published status.
    reasons: ['Unreported'],
    async provoke(cluster) {
      const spec = { holderIdentity: 'older', renewTime: new Date().toISOString().replace('Z', '000Z') };
      await cluster.createService('web');
      const metadata = { namespace: cluster.namespace, name: 'poolsync' };
      await cluster.api.apply({ apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', metadata, spec });
      return {};
    },
  },
];

export const SINGLE_STACK_SCENES: Scene[] = [
  {
    // No allocator runs here, so the tool is always the quicker.
    reasons: ['RequestUndone'],
    async provoke(cluster) {
      onTestFinished(await allowGivingBack(cluster));
      const annotations = { 'poolsync.io/requested': null, 'metallb.io/loadBalancerIPs': null };
      const tool = await cluster.api.watch('/api/v1/services', (service) => {
        if (service?.metadata.annotations?.['poolsync.io/requested'])
          cluster.patchService('web', { metadata: { annotations } }).catch(() => {});
      });
      onTestFinished(tool.stop);
      await cluster.createService('web');
      return cluster.poolsync(reserving('web'));
    },
  },
  {
    reasons: ['SingleStack'],
    provoke: (cluster) => cluster.poolsync(withPools({ main: { keep: ['fd00:17::1'] } }, BOTH_FAMILIES)),
  },
];
