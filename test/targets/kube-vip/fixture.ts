// The planner on the kube-vip target, with objects in memory, a clock that a test moves, and no allocator.
import { formatRange } from '../../../src/addresses/range.ts';
import { readConfig } from '../../../src/config/config.ts';
import type { Resource } from '../../../src/kube/cluster.ts';
import { initialState } from '../../../src/providers/state.ts';
import { plan, type Plan } from '../../../src/plan/plan.ts';
import { KUBE_VIP_ADDRESSES } from '../../support/allocators/kube-vip-rules.ts';
import { patched } from '../../support/allocators/merge-patch.ts';
import type { Json } from '../../support/api.ts';
import { serviceManifest, type ServiceOptions } from '../../support/cluster.ts';

export const labelled = (annotation: string) => ({
  labels: { implementation: 'kube-vip' },
  annotations: { [KUBE_VIP_ADDRESSES]: annotation },
});

/** As the allocator leaves a Service that it has served. */
export const holding = (address: string, more: ServiceOptions = {}): ServiceOptions => ({
  ...labelled(address),
  spec: { loadBalancerIP: address.split(',')[0] },
  ...more,
});

export interface Setting {
  data?: Record<string, string>;
  metadata?: Json;
  services?: Record<string, ServiceOptions>;
  /** Settings by name. */
  pools?: Record<string, Json>;
  ranges?: string[];
  target?: Json;
}

export function createFixture(setting: Setting = {}) {
  const { data, metadata, pools = { global: {} }, ranges = ['10.0.0.16-10.0.0.127'], target } = setting;
  const config = readConfig(
    {
      target: { type: 'kube-vip', ...target },
      providers: { lan: { type: 'static', ranges } },
      pools: Object.entries(pools).map(([name, pool]) => ({ name, provider: 'lan', ...pool })),
    },
    'test',
    {},
  );
  const services = new Map<string, { object: Json; record?: unknown }>();
  let now = Date.UTC(2026, 0, 1);
  let last: Plan | undefined;
  let memory: Plan['memory'] | undefined;

  function records<T>(resource: Resource<T>): T[] {
    if (resource.kind !== 'Service') return fixture.configMap ? [resource.read(fixture.configMap, undefined, now)] : [];
    return [...services.values()].map((each) => (each.record = resource.read(each.object, each.record as T, now)));
  }

  function pass() {
    last = plan({
      config,
      cluster: { id: 'cluster', families: [4, 6] },
      observation: config.target.observe({ records }),
      isFresh: true,
      ledger: last?.ledger,
      ledgerRef: { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-system', name: 'poolsync-ledger' },
      providers: [...config.providers].map(([name, provider]) => initialState(name, provider)),
      unwritable: new Map(),
      memory,
      now,
      newOrderId: () => 'order',
    });
    memory = last.memory;
    for (const { write, actions } of last.changes.flatMap(({ steps }) => steps) as Json[]) {
      for (const { type, subject, reason } of actions) if (type === 'narrow') fixture.takenOut[subject] = reason;
      if (write.kind.kind === 'Service') {
        const service = services.get(`${write.namespace}/${write.name}`)!;
        service.object = patched(service.object, write.body);
        fixture.nudged.push(write.name);
      } else {
        fixture.configMap = patched({ metadata: { uid: 'config-map' }, ...fixture.configMap }, write.body);
      }
    }
    return last.changes.length + last.actions.length > 0;
  }

  const idOf = (name: string) => (name.includes('/') ? name : `default/${name}`);
  const fixture = {
    configMap: (data && { metadata: { uid: 'config-map', ...metadata }, data }) as Json,
    /** The name of each Service written to, in order. */
    nudged: [] as string[],
    /** The reason that was told for each entry that left its pool. */
    takenOut: {} as Record<string, string>,
    /** Creates or replaces a Service. */
    put(name: string, options: ServiceOptions = {}) {
      const families: ServiceOptions['families'] = options.policy ? ['IPv4', 'IPv6'] : ['IPv4'];
      const object = patched(serviceManifest(name, { families, ...options }), { metadata: { uid: idOf(name) } });
      services.set(idOf(name), { ...services.get(idOf(name)), object });
      return fixture;
    },
    patch(name: string, patch: Json) {
      const service = services.get(idOf(name))!;
      service.object = patched(service.object, patch);
      return fixture;
    },
    remove: (name: string) => (services.delete(idOf(name)), fixture),
    restart: () => ((memory = undefined), fixture),
    /** Plans and applies whenever the controller would, for this long. */
    run(ms = 2000) {
      const end = now + ms;
      for (let passes = 0; now <= end; passes++) {
        if (passes > 200) throw new Error('The planner does not come to rest');
        if (!pass()) now = last!.requeueAt;
      }
      now = end;
      return fixture;
    },
    data: () => fixture.configMap?.data,
    annotations: (name: string) => services.get(idOf(name))!.object.metadata.annotations,
    blocks: () => last!.ledger.flatMap(({ blocks }) => blocks.map(({ cidr }) => formatRange(cidr!))),
    waiting: () => Object.fromEntries(last!.waiting.map(({ service, reason }) => [service.name, reason])),
    /** Those that get an Event. */
    warned: () =>
      Object.fromEntries(
        last!.waiting.flatMap(({ service, reason, severity }) => (severity === 'info' ? [] : [[service.name, reason]])),
      ),
    conditions: () => last!.conditions.map(({ scope, reason }) => `${scope.name}: ${reason}`),
  };
  for (const [name, options] of Object.entries(setting.services ?? {})) fixture.put(name, options);
  return fixture;
}
