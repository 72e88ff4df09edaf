// doctor's check that something announces each address. poolsync writes no announcement policy: none can name a pool,
// so new entries need no change to them.
import type { V1LabelSelector } from '@kubernetes/client-node';
import { bitsOf, familyOf } from '../../addresses/address.ts';
import { blockAround } from '../../addresses/range.ts';
import { repeatedIn } from '../../addresses/range-set.ts';
import { type Finding, orElse, warning } from '../../core/finding.ts';
import type { ClusterView, KubeObject, Resource } from '../../kube/cluster.ts';
import { matches } from '../../kube/selectors.ts';
import { ANNOUNCED, notChecked, WANTED_TO_FIND } from '../announced.ts';
import type { Probe } from '../contract.ts';
import { nameSome } from '../service.ts';
import { BGP_CLASS, L2_CLASS } from './scope.ts';
import type { Served } from './service.ts';
import { type CiliumState, listedIn, servedIn } from './state.ts';

/** A rule by which the load balancer addresses of some Services are announced. */
interface Rule {
  readonly loadBalancerClass: string;
  readonly selector: V1LabelSelector;
  readonly lengths?: { readonly 4?: number; readonly 6?: number };
}

interface L2Policy extends KubeObject {
  spec?: { loadBalancerIPs?: boolean; serviceSelector?: V1LabelSelector };
}

interface BgpAdvertisement extends KubeObject {
  spec?: {
    advertisements?: {
      advertisementType?: string;
      selector?: V1LabelSelector;
      service?: { addresses?: string[]; aggregationLengthIPv4?: number; aggregationLengthIPv6?: number };
    }[];
  };
}

/** Without a selector, it picks every Service. */
const L2_POLICIES: Resource<Rule[]> = {
  apiVersion: 'cilium.io/v2alpha1',
  kind: 'CiliumL2AnnouncementPolicy',
  plural: 'ciliuml2announcementpolicies',
  optionalFor: WANTED_TO_FIND,
  read: ({ spec }: L2Policy) =>
    spec?.loadBalancerIPs ? [{ loadBalancerClass: L2_CLASS, selector: spec.serviceSelector ?? {} }] : [],
};

/** Without a selector, it picks none. */
const BGP_ADVERTISEMENTS: Resource<Rule[]> = {
  apiVersion: 'cilium.io/v2',
  kind: 'CiliumBGPAdvertisement',
  plural: 'ciliumbgpadvertisements',
  optionalFor: WANTED_TO_FIND,
  read: ({ spec }: BgpAdvertisement) =>
    (spec?.advertisements ?? []).flatMap(({ advertisementType, selector, service }) => {
      if (advertisementType !== 'Service' || !selector || !service?.addresses?.includes('LoadBalancerIP')) return [];
      const lengths = { 4: service.aggregationLengthIPv4, 6: service.aggregationLengthIPv6 };
      return { loadBalancerClass: BGP_CLASS, selector, lengths };
    }),
};

export function announcedProbe(stateIn: (cluster: ClusterView) => CiliumState): Probe {
  const resources = [L2_POLICIES, BGP_ADVERTISEMENTS];
  return {
    resources,
    check({ view }, probed) {
      const state = stateIn(view);
      const listed = listedIn(state);
      const holders = servedIn(state).filter(({ held }) => held.some((address) => listed.has(address)));
      const rules = resources.flatMap((resource) => probed.records(resource).flat());
      const rulesFor = ({ loadBalancerClass, request }: Served): Rule[] =>
        rules.filter(
          (rule) =>
            ['', rule.loadBalancerClass].includes(loadBalancerClass ?? '') && matches(rule.selector, request.labels),
        );

      const silent = holders.filter((each) => rulesFor(each).length === 0);
      // Cilium installs only the CRDs of the features that are on, so one of the two is often missing.
      const gaps = resources.flatMap((resource) => notChecked(probed, resource));
      const isUnknown = silent.length > 0 && gaps.length === resources.length;
      const overL2 = holders.filter((each) => rulesFor(each).some((rule) => rule.loadBalancerClass === L2_CLASS));
      const shared = repeatedIn(overL2.flatMap(({ held }) => held));
      const isTooWide = (holder: Served): boolean =>
        holder.held.some((address) =>
          rulesFor(holder).some(({ lengths }) => {
            const bits = bitsOf(familyOf(address));
            return !listed.covers(blockAround(address, 1n << BigInt(bits - (lengths?.[familyOf(address)] ?? bits))));
          }),
        );
      const findings = [
        ...(isUnknown ? gaps : about(silent, SILENT)),
        ...about(
          overL2.filter(({ held }) => held.some((address) => shared.has(address))),
          SHARED_OVER_L2,
        ),
        ...about(holders.filter(isTooWide), TOO_WIDE),
      ];
      return orElse(findings, ANNOUNCED, 'An announcement policy selects every Service that has an address.');
    },
  };
}

type Wording = readonly [problem: string, fix: string];

const SILENT: Wording = [
  'No CiliumL2AnnouncementPolicy or CiliumBGPAdvertisement announces the address of',
  'Write a policy with loadBalancerIPs: true, or an advertisement of LoadBalancerIP whose selector picks it.',
];
const SHARED_OVER_L2: Wording = [
  'With L2 announcements, different nodes may answer for the address shared by',
  'Cilium does not support that: give each its own address, or announce them over BGP.',
];
const TOO_WIDE: Wording = [
  'An aggregation length announces addresses that are in no pool, around that of',
  "Raise the length in the CiliumBGPAdvertisement, or the pool's blockSize.",
];

function about(services: readonly Served[], [problem, fix]: Wording): Finding[] {
  return services.length > 0 ? [warning(ANNOUNCED, `${problem} ${nameSome(services)}.`, fix)] : [];
}
