import { expect, test } from 'vitest';
import type { Json } from '../../support/api.ts';
import { contextOf, NONE, pool, problemsIn } from '../../support/check-context.ts';

const EXCLUDED = { 'node.kubernetes.io/exclude-from-external-load-balancers': '' };
const node = (name: string, labels = {}, ready = 'True') => ({
  kind: 'Node',
  metadata: { name, labels },
  status: { conditions: [{ type: 'Ready', status: ready }] },
});
const speaker = (args: string[] = [], status?: Json) => ({
  kind: 'DaemonSet',
  metadata: { name: 'speaker' },
  spec: { template: { spec: { containers: [{ name: 'speaker', args }] } } },
  status,
});
const advertised = (kind: string) => [
  pool('theirs', ['10.0.0.0/30']),
  { kind, metadata: { name: kind }, spec: { ipAddressPools: ['theirs'] } },
];
const ROUTED = advertised('BGPAdvertisement');
const ON_EDGES = { advertisement: { nodeSelectors: [{ matchLabels: { edge: 'yes' } }] } };
const providers = { lan: { ranges: '192.0.2.0/24' }, metal: { type: 'equinix-metal' } };

test.for<[string, Json, Json[], RegExp]>([
  ['every Node is excluded', {}, [node('a', EXCLUDED), speaker()], /^failed: .*exclude-from-external/],
  ['one Node is not', {}, [node('a', EXCLUDED), node('b'), speaker()], NONE],
  ['the speakers ignore that', {}, [node('a', EXCLUDED), speaker(['--ignore-exclude-lb'])], NONE],
  ['they are told not to', {}, [node('a', EXCLUDED), speaker(['--ignore-exclude-lb=false'])], /^failed/],
  ['no Node is selected', ON_EDGES, [node('a')], /nodeSelectors of pool newcomer/],
  ['one is', ON_EDGES, [node('a', { edge: 'yes' })], NONE],
  ['no speaker is ready', {}, [speaker([], { observedGeneration: 1, numberReady: 0 })], /speakers is ready/],
  ['the cluster uses only BGP', {}, ROUTED, /^warning: Pool newcomer .* L2 .* only BGP/],
  ['and L2 is written out', { advertise: 'l2' }, ROUTED, NONE],
  ['it uses both', {}, [...ROUTED, advertised('L2Advertisement')[1]], NONE],
  ['the provider routes only by BGP', { provider: 'metal' }, [speaker()], /newcomer .* Equinix Metal/],
])('before the first Service, %s', ([, settings, objects, expected]) => {
  const context = contextOf({ providers, pools: [{ name: 'newcomer', provider: 'lan', ...settings }] }, objects);
  expect(problemsIn(context.target.probe.check(context, context.view))).toMatch(expected);
});

test.for<[string, Json[], boolean]>([
  ['is ready', [node('a'), node('b')], false],
  ['is not ready', [node('a', {}, 'Unknown'), node('b')], true],
  ['is gone', [node('b')], true],
  ['cannot be seen', [], false],
])("a speaker rejects a pool's entry, and its Node %s", ([, nodes, mayGrow]) => {
  const states = [
    { name: 'speaker-a', status: { result: 'Invalid', errorSummary: 'invalid CIDR "192.0.2.16/30" in pool "main"' } },
    { name: 'speaker-b', status: { result: 'Valid' } },
  ].map(({ name, status }) => ({ kind: 'ConfigurationState', metadata: { name }, status }));
  const live = pool('main', ['192.0.2.16/30'], { labels: { 'app.kubernetes.io/managed-by': 'poolsync' } });
  const { observation, policies } = contextOf({ pools: [{ name: 'main', provider: 'lan' }] }, [
    live,
    ...states,
    ...nodes,
  ]);
  const model = observation.model(policies.managed, [4]);
  expect(model.whyNotGrow('main', 4)?.reason).toBe(mayGrow ? undefined : 'NotAnnounceable');
  expect(model.conditions([]).some(({ reason }) => reason === 'SpeakerConfigInvalid')).toBe(!mayGrow);
});
