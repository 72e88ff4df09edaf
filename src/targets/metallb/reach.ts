// Doctor's checks that the speakers would announce a pool from some Node, by the protocol that the network listens to.
// They need no Service.
import type { V1Node } from '@kubernetes/client-node';
import { failed, type Finding, skipped, warning } from '../../core/finding.ts';
import type { ClusterView, Resource } from '../../kube/cluster.ts';
import { NODES } from '../../kube/nodes.ts';
import { matches } from '../../kube/selectors.ts';
import type { Advertising } from './advertisement.ts';
import type { Protocol } from './objects.ts';
import type { MetalLbPolicy } from './pool-settings.ts';
import type { MetalLbState } from './state.ts';

const CHECK = 'advertisements';
const EXCLUDED = 'node.kubernetes.io/exclude-from-external-load-balancers';

export const NODE_LABELS: Resource<Readonly<Record<string, string>>> = {
  ...NODES,
  read: ({ metadata }: V1Node) => metadata?.labels ?? {},
};

export type AdvertisedPool = Advertising & { readonly policy: MetalLbPolicy };

export function withoutNodes(
  pools: readonly AdvertisedPool[],
  { speakers }: MetalLbState,
  probed: ClusterView,
): Finding[] {
  const why = probed.whyUnreadable?.(NODE_LABELS);
  if (why !== undefined)
    return [
      skipped(CHECK, {
        message: `Not checked: from which Nodes the pools are announced: ${why}`,
        fix: 'Run doctor as a user who may list Nodes.',
      }),
    ];
  const nodes = probed.records(NODE_LABELS);
  if (nodes.length === 0) return [];
  // The label counts whatever its value is.
  const usable = nodes.filter((labels) => speakers.ignoreExclusion === true || !(EXCLUDED in labels));
  if (usable.length === 0) {
    const message = `Every Node has the label ${EXCLUDED}, so no speaker announces anything.`;
    const fix = 'Take it off some Nodes, or start the speakers with --ignore-exclude-lb.';
    return [(speakers.ignoreExclusion === undefined ? warning : failed)(CHECK, message, fix)];
  }
  return pools.flatMap(({ policy, inForce }) => {
    const hasNode = inForce.some(({ spec }) => {
      const selectors = spec.nodeSelectors ?? [];
      return selectors.length === 0 || usable.some((labels) => selectors.some((each) => matches(each, labels)));
    });
    if (hasNode || inForce.length === 0) return [];
    const message = `The nodeSelectors of pool ${policy.name}'s advertisements match no Node that may announce it.`;
    return warning(CHECK, message, `Correct them, or label a Node that does not have ${EXCLUDED}.`);
  });
}

/** A pool that leaves `advertise` out gets layer 2, which nobody may have meant. */
export function unmeantLayer2(pools: readonly AdvertisedPool[], { advertisements, speakers }: MetalLbState): Finding[] {
  const isChosen = (protocol: Protocol): boolean =>
    advertisements.some((each) => !each.ours && each.protocol === protocol) ||
    pools.some(({ policy }) => policy.advertise === protocol);
  return pools.flatMap(({ policy, inForce }) => {
    const isByDefault =
      policy.advertise === undefined && inForce.length > 0 && inForce.every(({ protocol }) => protocol === 'l2');
    // Where MetalLB has no speaker, something else announces the provider's blocks.
    const attractedBy = speakers.areAbsent ? undefined : policy.offer.attractedBy;
    const isAllBgp = isChosen('bgp') && !isChosen('l2');
    const why = attractedBy?.protocol === 'bgp' ? attractedBy.because : isAllBgp && 'this cluster uses only BGP';
    if (!isByDefault || !why) return [];
    const fix = attractedBy
      ? `Set advertise: ${attractedBy.protocol} on it.`
      : 'Set advertise: bgp on it, or l2 if that is meant.';
    return warning(CHECK, `Pool ${policy.name} is announced by L2 alone, but ${why}.`, fix);
  });
}
