// Doctor's checks that every pool is advertised, and that a speaker announces each Service that could take traffic.
import { failedBy, type Finding, ok, orElse, warning } from '../../core/finding.ts';
import type { ClusterView } from '../../kube/cluster.ts';
import { nodesNotReady } from '../../kube/nodes.ts';
import { ALL_ANNOUNCED, ANNOUNCED, notChecked, readyServices, WANTED_TO_FIND } from '../announced.ts';
import { READINESS } from '../announcers.ts';
import type { CheckContext, Probe } from '../contract.ts';
import { idOf, nameSome } from '../service.ts';
import { advertisingOf } from './advertisement.ts';
import { notAdvertised } from './announcing.ts';
import type { Protocol } from './objects.ts';
import { NODE_LABELS, unmeantLayer2, withoutNodes } from './reach.ts';
import { declaredShape } from './shape.ts';
import { announcementResource } from './announcers.ts';
import { selecting } from './speaker-rules.ts';
import { type MetalLbState, servicesByPool } from './state.ts';

/** `stateIn` reads the target's own resources. */
export function announcedProbe(namespace: string, stateIn: (view: ClusterView) => MetalLbState): Probe {
  const statuses = {
    l2: announcementResource('l2', namespace, WANTED_TO_FIND),
    bgp: announcementResource('bgp', namespace, WANTED_TO_FIND),
  };
  const silentServices = (state: MetalLbState, view: ClusterView, probed: ClusterView): Finding[] => {
    const inUse = [...servicesByPool(state)];
    if (inUse.length === 0) {
      // Once a pool is in use, this is the condition NoSpeaker.
      if (!state.speakers.areDown)
        return [ok(ANNOUNCED, 'No Service has an address yet, so none is left unannounced.')];
      return [
        warning(ANNOUNCED, "None of MetalLB's speakers is ready.", "Look at the Pods of the speakers' DaemonSet."),
      ];
    }
    const gap = notChecked(probed, READINESS);
    if (gap.length > 0) return gap;

    const ready = readyServices(probed);
    // What a dead node's speaker recorded stays behind.
    const dead = nodesNotReady(view);
    const announced = new Set(
      Object.values(statuses).flatMap((resource) =>
        probed.records(resource).flatMap((each) => (each && !dead.has(each.node) ? each.service : [])),
      ),
    );
    const gaps = new Set<Protocol>();
    const findings = inUse.flatMap(([pool, holders]) => {
      const silent = holders.filter((each) => ready.has(idOf(each)) && !announced.has(idOf(each)));
      if (silent.length === 0) return [];
      const protocols = selecting(state.advertisements, pool).map(({ protocol }) => protocol);
      const unseen = protocols.filter((protocol) => notChecked(probed, statuses[protocol]).length > 0);
      for (const protocol of unseen) gaps.add(protocol);
      if (unseen.length > 0) return [];
      return warning(
        ANNOUNCED,
        `No speaker announces ${nameSome(silent)}, with an address of pool ${pool.name} and a ready endpoint.`,
        "Mend what the other checks found. Then look at the advertisement's selectors and peers, and at the speakers' logs.",
      );
    });
    const all = [
      ...absentSpeakers(state),
      ...findings,
      ...[...gaps].flatMap((protocol) => notChecked(probed, statuses[protocol])),
    ];
    return all.length > 0 ? all : [ALL_ANNOUNCED];
  };
  return {
    resources: [READINESS, NODE_LABELS, ...Object.values(statuses)],
    check(context, probed) {
      const state = stateIn(context.view);
      return [...unadvertised(context, state, probed), ...silentServices(state, context.view, probed)];
    },
  };
}

/** Also pools that are empty so far, or that poolsync does not manage, of which `run` says nothing. */
function unadvertised({ policies }: CheckContext, state: MetalLbState, probed: ClusterView): Finding[] {
  const managed = policies.managed.map((policy) => {
    const live = state.pools.get(policy.name);
    const shape = live && !policy.declared ? live : declaredShape(policy, live, [], []).shape;
    return { policy, ...advertisingOf(policy, shape, [], state) };
  });
  // A running controller reports these only for its own config, and doctor may have been given another.
  const refusals = managed.flatMap(({ rejected }) => (rejected ? failedBy('advertisements', rejected) : []));
  const bare = managed.filter(({ inForce, rejected }) => inForce.length === 0 && !rejected);
  const others = [...state.pools.values()].filter(
    (pool) =>
      !policies.managed.some(({ name }) => name === pool.name) && selecting(state.advertisements, pool).length === 0,
  );
  const causes = [
    ...bare.map(({ policy: { name, declared } }) => notAdvertised(name, declared)),
    ...others.map(({ name }) => notAdvertised(name, undefined)),
  ];
  const findings = causes.map(({ message, fix }) => warning('advertisements', message, fix));
  findings.push(...withoutNodes(managed, state, probed), ...unmeantLayer2(managed, state));
  return orElse([...refusals, ...findings], 'advertisements', 'Every pool is advertised, or will be.');
}

function absentSpeakers({ namespace, speakers }: MetalLbState): Finding[] {
  if (!speakers.areAbsent) return [];
  const fix = "Install MetalLB's speaker, unless something else announces the pools.";
  return [warning(ANNOUNCED, `No DaemonSet in ${namespace} runs MetalLB's speaker, and no speaker has reported.`, fix)];
}
