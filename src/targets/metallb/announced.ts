// Doctor's checks that every pool is advertised, and that a speaker announces each Service that could take traffic.
import type { V1EndpointSlice } from '@kubernetes/client-node';
import { type Finding, orElse, skipped, warning } from '../../core/finding.ts';
import { type ClusterView, ENDPOINT_SLICE, type Resource } from '../../kube/cluster.ts';
import type { CheckContext, Probe } from '../contract.ts';
import { idOf, nameSome } from '../service.ts';
import { advertisingOf } from './advertisement.ts';
import { notAdvertised } from './announcing.ts';
import type { Protocol } from './objects.ts';
import { declaredShape } from './shape.ts';
import { announcementResource } from './service-status.ts';
import { selects } from './speaker-rules.ts';
import { type MetalLbState, servicesByPool } from './state.ts';

const CHECK = 'announced';
const wantedTo = 'find Services that no speaker announces';

/** The Service of each slice that has a ready endpoint, as namespace/name. */
const READY_SLICES: Resource<string | null> = {
  ...ENDPOINT_SLICE,
  wantedTo,
  read: ({ metadata, endpoints }: Partial<V1EndpointSlice>) =>
    endpoints?.some(({ conditions }) => conditions?.ready !== false)
      ? [metadata?.namespace, metadata?.labels?.['kubernetes.io/service-name']].join('/')
      : null,
};

/** `stateIn` reads the target's own resources. */
export function announcedProbe(namespace: string, stateIn: (view: ClusterView) => MetalLbState): Probe {
  const statuses = {
    l2: announcementResource('l2', namespace, wantedTo),
    bgp: announcementResource('bgp', namespace, wantedTo),
  };
  const silentServices = (state: MetalLbState, probed: ClusterView): Finding[] => {
    const notChecked = (resource: Resource): Finding[] => {
      const why = probed.whyUnreadable?.(resource);
      const fix = `Run doctor as a user who may list ${resource.plural}, against a MetalLB that is new enough to have them.`;
      return why === undefined ? [] : [skipped(CHECK, { message: `Not checked: ${why}`, fix })];
    };
    const inUse = [...servicesByPool(state)];
    if (inUse.length > 0 && notChecked(READY_SLICES).length > 0) return notChecked(READY_SLICES);

    const ready = new Set(probed.records(READY_SLICES));
    const announced = new Set(
      Object.values(statuses).flatMap((resource) => probed.records(resource).map(({ service }) => service)),
    );
    const gaps = new Set<Protocol>();
    const findings = inUse.flatMap(([pool, holders]) => {
      const silent = holders.filter((each) => ready.has(idOf(each)) && !announced.has(idOf(each)));
      if (silent.length === 0) return [];
      const protocols = state.advertisements.filter((each) => selects(each, pool)).map(({ protocol }) => protocol);
      const unseen = protocols.filter((protocol) => notChecked(statuses[protocol]).length > 0);
      for (const protocol of unseen) gaps.add(protocol);
      if (unseen.length > 0) return [];
      return warning(
        CHECK,
        `No speaker announces ${nameSome(silent)}, with an address of pool ${pool.name} and a ready endpoint.`,
        "Mend what the other checks found. Then look at the advertisement's selectors and peers, and at the speakers' logs.",
      );
    });
    const all = [
      ...(inUse.length > 0 ? absentSpeakers(state) : []),
      ...findings,
      ...[...gaps].flatMap((protocol) => notChecked(statuses[protocol])),
    ];
    return orElse(all, CHECK, 'A speaker announces every Service that has an address and a ready endpoint.');
  };
  return {
    resources: [READY_SLICES, ...Object.values(statuses)],
    check(context, probed) {
      const state = stateIn(context.view);
      return [...unadvertised(context, state), ...silentServices(state, probed)];
    },
  };
}

/** Also pools that are empty so far, or that poolsync does not manage, of which `run` says nothing. */
function unadvertised({ policies }: CheckContext, state: MetalLbState): Finding[] {
  const managed = policies.managed.filter((policy) => {
    const live = state.pools.get(policy.name);
    const shape = live && !policy.declared ? live : declaredShape(policy, live, [], []).shape;
    const { inForce, rejected } = advertisingOf(policy, shape, [], state);
    return inForce.length === 0 && !rejected;
  });
  const others = [...state.pools.values()].filter(
    (pool) =>
      !policies.managed.some(({ name }) => name === pool.name) &&
      !state.advertisements.some((each) => selects(each, pool)),
  );
  const causes = [
    ...managed.map(({ name, declared }) => notAdvertised(name, declared)),
    ...others.map(({ name }) => notAdvertised(name, undefined)),
  ];
  const findings = causes.map(({ message, fix }) => warning('advertisements', message, fix));
  return orElse(findings, 'advertisements', 'Every pool is advertised, or will be.');
}

function absentSpeakers({ namespace, speakers }: MetalLbState): Finding[] {
  if (!speakers.areAbsent) return [];
  const fix = "Install MetalLB's speaker, unless something else announces the pools.";
  return [warning(CHECK, `No DaemonSet in ${namespace} runs MetalLB's speaker, and no speaker has reported.`, fix)];
}
