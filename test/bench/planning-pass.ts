// Prints the times of planning passes over a cluster in memory, of as many Services as the argument says.
import { formatAddress, parseAddress } from '../../src/addresses/address.ts';
import { formatRange } from '../../src/addresses/range.ts';
import { keepHeapSmall } from '../../src/cli/heap.ts';
import { readConfig } from '../../src/config/config.ts';
import { initialState } from '../../src/providers/state.ts';
import { carvedRecord } from '../../src/ledger/records.ts';
import { planInMemory } from '../plan/in-memory.ts';

const FIRST = parseAddress('10.0.0.0')!;
const BLOCK = 64;
const WARM_UP_PASSES = 5;
const TIMED_PASSES = 9;

/** A fifth share an address in fours, a tenth have a fixed one, and one in fifty of each kind waits. */
function serviceAt(index: number, count: number) {
  const isShared = index % 20 < 4;
  const isWaiting = index >= count * 0.98;
  // Scattered, as names and addresses are unrelated.
  const slot = BigInt(((isShared ? index - (index % 20) : index) * 7919) % count);
  const ip = formatAddress(FIRST + slot);
  const annotations = {
    ...(isShared && { 'metallb.io/allow-shared-ip': `key-${Math.floor(index / 20)}` }),
    ...(index % 10 === 9 && { 'metallb.io/loadBalancerIPs': ip }),
  };
  return {
    metadata: {
      namespace: `team-${index % 50}`,
      name: `web-${index}`,
      uid: `uid-${index}`,
      annotations,
      labels: { app: 'web' },
    },
    spec: { type: 'LoadBalancer', clusterIPs: ['10.96.0.9'], ports: [{ port: 80 + (index % 4), protocol: 'TCP' }] },
    status: { loadBalancer: { ingress: isWaiting ? [] : [{ ip }] } },
  };
}

/** Returns a function that makes one pass. */
function preparePass(count: number) {
  const config = readConfig(
    { providers: { lan: { ranges: '10.0.0.0/8' } }, pools: [{ name: 'main', provider: 'lan' }] },
    '',
    {},
  );
  const facts = initialState('lan', config.providers.get('lan')!);
  const entries = Array.from({ length: Math.ceil(count / BLOCK) }, (_, index) => {
    const first = FIRST + BigInt(index * BLOCK);
    return { first, last: first + BigInt(BLOCK - 1) };
  });
  const objects = {
    services: Array.from({ length: count }, (_, index) => serviceAt(index, count)),
    ipaddresspools: [
      {
        metadata: { name: 'main', labels: { 'app.kubernetes.io/managed-by': 'poolsync' } },
        spec: { addresses: entries.map(formatRange) },
      },
    ],
  };
  const records = new Map(
    config.target.resources.map((each) => [
      each,
      (objects[each.plural] ?? []).map((object) => each.read(object, undefined, 0)),
    ]),
  );
  const ledger = [{ name: 'main', entries, intents: [], blocks: entries.map((cidr) => carvedRecord(cidr, facts, 0)) }];
  return () => {
    const { waiting } = planInMemory(config, (resource) => records.get(resource), {
      isFresh: false,
      ledger,
      now: 60_000,
    });
    if (waiting.length !== count / 50) throw new Error(`${waiting.length} Services wait, not ${count / 50}`);
  };
}

keepHeapSmall();
const pass = preparePass(Number(process.argv[2]));
const times = Array.from({ length: WARM_UP_PASSES + TIMED_PASSES }, () => {
  const startedAt = performance.now();
  pass();
  return performance.now() - startedAt;
});
console.log(JSON.stringify(times.slice(WARM_UP_PASSES)));
