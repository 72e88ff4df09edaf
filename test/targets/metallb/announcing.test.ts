// What one pass does about the speakers, from objects in memory. The traffic suite checks the rules on a real speaker.
import { describe, expect, test } from 'vitest';
import { formatRange, parseRange } from '../../../src/addresses/range.ts';
import { readConfig } from '../../../src/config/config.ts';
import { textOf } from '../../../src/core/condition.ts';
import { carvedRecord } from '../../../src/ledger/records.ts';
import { emptyRecord } from '../../../src/ledger/types.ts';
import { initialState } from '../../../src/providers/state.ts';
import { planInMemory } from '../../plan/in-memory.ts';
import type { Json } from '../../support/api.ts';
import { OURS, pool, service } from '../../support/check-context.ts';
import { rejection, speakerSet } from '../../support/speakers.ts';

const [V4, V6] = ['192.0.2.64/30', 'fd00::/126'];
const BGP = { advertise: 'bgp' };
const NATIVE = speakerSet();
const FRR = speakerSet('frr-k8s');

const object = (kind: string, name: string, spec: Json = {}, metadata: Json = {}) => ({
  kind,
  metadata: { name, uid: name, ...metadata },
  spec,
});
const theirs = (spec: Json = {}) => object('BGPAdvertisement', 'theirs', spec);
const ours = (kind: string, spec: Json = {}, metadata: Json = {}) =>
  object(kind, 'poolsync-main', { ipAddressPools: ['main'], ...spec }, { ...OURS, ...metadata });
const main = (...entries: string[]) => pool('main', entries, OURS);
const PEER = object('BGPPeer', 'tor');

const holding = (spec: Json, addresses: string[]) => ({
  ...service('web', { type: 'LoadBalancer', ...spec }),
  status: { loadBalancer: { ingress: addresses.map((ip) => ({ ip })) } },
});
const single = (...addresses: string[]) => holding({ clusterIPs: ['10.96.0.9'] }, addresses);
const dual = (...addresses: string[]) =>
  holding({ clusterIPs: ['10.96.0.9', 'fd00:96::9'], ipFamilyPolicy: 'PreferDualStack' }, addresses);

interface Scene {
  settings?: Json;
  target?: Json;
  objects: Json[];
  /** Blocks that the ledger has as published. */
  blocks?: string[];
  forbidden?: string[];
  isFresh?: boolean;
}

function pass({ settings, target, objects, blocks = [], forbidden = [], isFresh = true }: Scene) {
  const lan = { ranges: ['192.0.2.64-192.0.2.255', 'fd00::/64'] };
  const pools = [{ name: 'main', provider: 'lan', ...settings }];
  const config = readConfig({ target: { type: 'metallb', ...target }, providers: { lan }, pools }, 'test', {});
  const provider = initialState('lan', config.providers.get('lan')!);
  const entries = blocks.map((text) => parseRange(text)!);
  const record = { ...emptyRecord('main'), entries, blocks: entries.map((each) => carvedRecord(each, provider, 0)) };
  const isForbidden = ({ kind }: Json) => forbidden.includes(kind);
  const records = (resource: Json) =>
    objects
      .filter((each) => each.kind === resource.kind && !isForbidden(each))
      .map((each) => resource.read(each, undefined, 0));
  const whyUnreadable = (resource: Json) => (isForbidden(resource) ? 'forbidden' : undefined);
  const plan = planInMemory(config, records, { isFresh, ledger: [record], now: 1000 }, whyUnreadable);

  const writes: Json[] = plan.changes.flatMap(({ steps }) => steps.map(({ write }) => write));
  const { body } = writes.find(({ kind }) => kind.kind === 'IPAddressPool') ?? {};
  const note = writes.find(({ name }) => name === 'poolsync-undone');
  const lasting = [...plan.conditions, ...plan.waiting].filter(({ severity }) => severity !== 'info');
  return {
    plan,
    ordered: plan.ledger.flatMap((each) => each.blocks.slice(blocks.length).map(({ cidr }) => formatRange(cidr!))),
    /** The pool's new list, if it is written. */
    entries: Array.isArray(body)
      ? body.find(({ op, path }) => op === 'add' && path === '/spec/addresses').value
      : body?.spec?.addresses,
    advertised: writes.filter(({ name }) => name === 'poolsync-main').map(({ verb, kind }) => `${verb} ${kind.kind}`),
    writes,
    /** The ConfigMap as the pass leaves it. */
    note: note && { kind: 'ConfigMap', metadata: { name: note.name }, data: note.body.data },
    said: lasting.map((each) => `${each.reason}: ${textOf(each)}`).join('\n'),
  };
}

describe('IPv6 in a pool that BGP announces', () => {
  const routed = [pool('other', ['fd00:1::/126'], {}, { autoAssign: false }), theirs({ ipAddressPools: ['other'] })];
  const echo = [object('BGPPeer', 'tor', { bfdProfile: 'fast' }), object('BFDProfile', 'fast', { echoMode: true })];
  const fromElsewhere = speakerSet('frr');
  fromElsewhere.spec.template.spec.containers[0].env = [{ name: 'METALLB_BGP_TYPE', valueFrom: {} }];

  test.for<[string, Scene, string[]]>([
    ['native, which is the default', { objects: [NATIVE] }, [V4]],
    ['FRR-K8s', { objects: [FRR] }, [V4, V6]],
    ['speakers of both modes', { objects: [FRR, NATIVE] }, [V4]],
    ['bgpMode: native', { target: { bgpMode: 'native' }, objects: [FRR] }, [V4]],
    ['bgpMode: frr', { target: { bgpMode: 'frr' }, objects: [NATIVE] }, [V4, V6]],
    ['no speaker at all', { objects: [] }, [V4, V6]],
    ['a mode from another object', { objects: [fromElsewhere] }, [V4]],
    ['no right to read the mode', { objects: [FRR], forbidden: ['DaemonSet'] }, [V4]],
    ['no such right, but IPv6 is routed already', { objects: routed, forbidden: ['DaemonSet'] }, [V4, V6]],
    ['no such right, and L2', { settings: {}, objects: [], forbidden: ['DaemonSet'] }, [V4, V6]],
    ['native, and L2', { settings: {}, objects: [NATIVE] }, [V4, V6]],
    ["native, and somebody else's catch-all", { settings: { advertise: 'l2' }, objects: [NATIVE, theirs()] }, [V4]],
    ['a peer in BFD echo mode', { objects: [FRR, ...echo] }, [V4]],
  ])('%s', ([, scene, expected]) => {
    const { ordered, entries } = pass({ settings: BGP, ...scene, objects: [...scene.objects, dual()] });
    expect([ordered.toSorted(), entries.toSorted()]).toEqual([expected, expected]);
  });

  test.for([
    [[], /NotAnnounceable: .*BGPAdvertisement poolsync-main .*native BGP mode.*default\/web.*FRR/],
    [['DaemonSet'], /NotAnnounceable: .*default\/web.*Set target.bgpMode/],
  ] as const)('a Service that is left with IPv4 is told why, without rights on %j', ([forbidden, expected]) => {
    const objects = [NATIVE, PEER, main(V4), ours('BGPAdvertisement'), dual('192.0.2.64')];
    const { said, writes } = pass({ settings: BGP, objects, blocks: [V4], forbidden: [...forbidden] });
    expect(said).toMatch(expected);
    expect(writes).toEqual([]);
  });

  test.for([
    ['is restored for its holder', dual('192.0.2.64', 'fd00::'), [V4, V6]],
    ['is not restored without one', single('192.0.2.64'), undefined],
  ])('an entry that somebody took out %s', ([, holder, expected]) => {
    const objects = [NATIVE, main(V4), ours('BGPAdvertisement'), holder];
    expect(pass({ settings: BGP, objects, blocks: [V4, V6] }).entries).toEqual(expected);
  });
});

describe('an advertisement that the speakers would reject', () => {
  const alias = object('Community', 'known', { communities: [{ name: 'no-export', value: '65535:65281' }] });
  const edge = [{ matchLabels: { edge: 'yes' } }];
  const FAULTY: [Json, Json[], RegExp][] = [
    [{ communities: ['no-export'] }, [], /"no-export", which no Community defines.*65535:65281/],
    [{ communities: ['4200000001:100'] }, [], /"4200000001:100", which is not a valid community/],
    [{ communities: ['large:4200000001:0:100'] }, [NATIVE], /does not support large communities/],
    [{ serviceSelectors: edge, aggregationLength: 30 }, [], /serviceSelectors and an aggregationLength/],
    [{ localPref: 100 }, [theirs()], /poolsync-main and BGPAdvertisement theirs .* local preferences/],
  ];

  test.for(FAULTY)('%j is not written, and nothing is ordered', ([advertisement, others, expected]) => {
    const { said, writes, ordered, plan } = pass({
      settings: { ...BGP, advertisement },
      objects: [...others, single()],
    });
    expect([ordered, writes]).toEqual([[], []]);
    expect(said).toMatch(expected);
    expect([...plan.conditions, ...plan.waiting]).toMatchObject([
      { reason: 'AdvertisementRefused', severity: 'error', scope: { name: 'main' } },
      { reason: 'AdvertisementRefused', scope: { name: 'web' } },
    ]);
  });

  test.for(FAULTY)('%j leaves the old one in place, and a wiped pool is restored', ([advertisement, others]) => {
    const objects = [...others, ours('L2Advertisement'), single('192.0.2.64')];
    const { entries, advertised } = pass({ settings: { ...BGP, advertisement }, objects, blocks: [V4] });
    expect([entries, advertised]).toEqual([[V4], []]);
  });

  test.for<[Json, Scene]>([
    [{ communities: ['no-export'] }, { objects: [alias] }],
    [{ communities: ['no-export'] }, { objects: [], forbidden: ['Community'] }],
    [{ communities: ['large:4200000001:0:100'] }, { objects: [FRR] }],
    [{ localPref: 100, peers: ['a'] }, { objects: [theirs({ peers: ['b'] })] }],
    [{ localPref: 100, nodeSelectors: edge }, { objects: [theirs()] }],
  ])('%j is written where it is sound, or cannot be judged', ([advertisement, scene]) => {
    const settings = { ...BGP, advertisement };
    const { ordered, advertised, said } = pass({ ...scene, settings, objects: [...scene.objects, single()] });
    expect([ordered, advertised, said]).toEqual([[V4], ['create BGPAdvertisement'], '']);
  });

  test('a pool with IPv6 is not moved to native BGP, by its settings or by its labels', () => {
    const byLabel = theirs({ ipAddressPoolSelectors: edge });
    const scene = { objects: [NATIVE, main(V6), ours('L2Advertisement'), byLabel], blocks: [V6] };
    for (const [settings, reason] of [
      [BGP, 'AdvertisementRefused'],
      [{ labels: { edge: 'yes' } }, 'SettingHeldBack'],
    ] as const) {
      const { writes, said } = pass({ ...scene, settings });
      expect(writes).toEqual([]);
      expect(said).toMatch(new RegExp(`${reason}: .*native BGP mode`));
    }
  });
});

test.for([
  ['stays beside a BGPAdvertisement', theirs(), []],
  [
    'stays beside one for some Services',
    object('L2Advertisement', 'theirs', { serviceSelectors: [{ matchLabels: { a: 'b' } }] }),
    [],
  ],
  ['gives way to an L2Advertisement', object('L2Advertisement', 'theirs'), ['delete L2Advertisement']],
])('the default L2Advertisement %s', ([, other, expected]) => {
  const objects = [main(V4), ours('L2Advertisement'), other, single('192.0.2.64')];
  expect(pass({ objects, blocks: [V4] }).advertised).toEqual(expected);
});

const DOWN = { ...NATIVE, status: { observedGeneration: 1, numberReady: 0 } };
test.for([
  ['NotAdvertised', { advertise: 'none' }, []],
  ['NoPeer', BGP, []],
  ['NoPeer', { ...BGP, advertisement: { peers: ['gone'] } }, [PEER]],
  ['NoSpeaker', {}, [DOWN]],
  ['SpeakerConfigInvalid', {}, [theirs({ communities: ['no-export'], ipAddressPools: ['other'] })]],
] as const)('%s is reported, and the pool grows all the same: %j', ([reason, settings, others]) => {
  const objects = [...others, main('192.0.2.64/32'), single('192.0.2.64')];
  const { plan, ordered } = pass({ settings: { ...settings, minFree: 1 }, objects, blocks: ['192.0.2.64/32'] });
  expect(plan.conditions.map((each) => each.reason)).toEqual([reason]);
  expect(ordered).toHaveLength(1);
});

describe("a speaker's error", () => {
  const ERROR = `configuration error: pool "main" has ipv6 CIDR ${V6}, native bgp mode does not support ipv6`;
  const base = { settings: BGP, target: { bgpMode: 'frr' }, blocks: [V4, V6] };
  const objects = [PEER, main(V4, V6), ours('BGPAdvertisement'), rejection(ERROR)];

  test('that names an idle entry is noted, and the entry leaves on a fresh list that shows no holder', () => {
    const { note, said, entries } = pass({ ...base, objects });
    expect(said).toContain(`SpeakerConfigInvalid: MetalLB's speaker on node-a rejects its whole config: ${ERROR}`);
    expect(entries).toBeUndefined();

    const noted = { ...base, objects: [...objects, note] };
    expect(pass({ ...noted, isFresh: false })).toMatchObject({ entries: undefined, plan: { needsRelist: true } });
    expect(pass(noted).entries).toEqual([V4]);
    expect(pass({ ...base, objects: [...noted.objects, dual('192.0.2.64', 'fd00::')] }).entries).toBeUndefined();
  });

  test.for<[string, Partial<Scene>, boolean]>([
    ['nothing has changed', {}, false],
    ['the settings have changed', { settings: { ...BGP, blockSize: 8 } }, true],
    ['a peer has come', { objects: [object('BGPPeer', 'second')] }, true],
  ])('once it has left, and %s', ([, change, isTried]) => {
    const { note } = pass({ ...base, objects });
    const rest = [PEER, main(V4), ours('BGPAdvertisement'), note, dual('192.0.2.64'), ...(change.objects ?? [])];
    const { entries, ordered, said } = pass({ ...base, ...change, objects: rest });
    expect([entries, ordered]).toEqual([isTried ? [V4, V6] : undefined, []]);
    expect(said.includes(ERROR)).toBe(!isTried);
  });

  test('that names a held entry names its holders, and takes nothing out', () => {
    const { writes, said } = pass({ ...base, objects: [...objects, dual('192.0.2.64', 'fd00::')] });
    expect(writes).toEqual([]);
    expect(said).toMatch(/fd00::\/126 cannot leave pool main while it is held by default\/web.*move those Services/);
  });

  test('that names a hand-written entry takes nothing out', () => {
    expect(pass({ ...base, blocks: [V4], objects }).writes).toEqual([]);
  });

  const clash = 'invalid local preference 200: local preferernce 100 was already set';
  test.for([
    ['names what the last write brought in', clash, 1, true],
    ['names the advertisement', 'failed to parse node selector for poolsync-main', 1, true],
    ['came before that write', clash, -5, false],
    ['came long after it', clash, 600, false],
    ['names something else', 'peer 192.0.2.65 has bfd-profile set on native bgp mode', 1, false],
  ] as const)('that %s', ([, error, seconds, isUndone]) => {
    const at = (offset: number) => [{ manager: 'poolsync', time: new Date((1000 + offset) * 1000).toISOString() }];
    const previous = { protocol: 'bgp', spec: { ipAddressPools: ['main'], localPref: 100 } };
    const annotations = { 'applied.poolsync.io/previous': JSON.stringify(previous) };
    const written = ours('BGPAdvertisement', { localPref: 200 }, { annotations, managedFields: at(0) });
    const verdict = rejection(error, { managedFields: at(seconds) });
    const scene = { settings: { ...BGP, advertisement: { localPref: 200 } }, blocks: [V4] };

    const { note } = pass({ ...scene, objects: [main(V4), written, verdict] });
    const { writes } = pass({ ...scene, objects: [main(V4), written, verdict, ...(note ? [note] : [])] });
    expect(writes.map(({ body }) => body.spec.localPref)).toEqual(isUndone ? [100] : []);
  });
});
