// Checks that no address which the cluster itself uses can be given to a Service. It looks with its caller's rights.
import type { V1Node } from '@kubernetes/client-node';
import { type Address, bitsOf, type Family, familyOf, formatAddress, parseAddress } from '../../addresses/address.ts';
import {
  blockAround,
  count0Or255,
  formatRange,
  overlaps,
  parseCidr,
  type Range,
  single,
  sizeOf,
} from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Config } from '../../config/config.ts';
import { distinctBy } from '../../core/collections.ts';
import { failed, type Finding, ok, skipped, warning } from '../../core/finding.ts';
import type { KubeClient } from '../../kube/client.ts';
import type { KubeObject } from '../../kube/cluster.ts';
import { SERVICE_CIDR } from '../../kube/identity.ts';
import { NODES } from '../../kube/nodes.ts';
import { DAEMON_SET, POD, readPod, readWorkload, type Workload } from '../../kube/workloads.ts';
import { resolvePolicies } from '../../plan/policies.ts';
import type { Observation } from '../../targets/contract.ts';
import { API_SERVER, controlPlaneAddresses } from '../../targets/cluster-addresses.ts';
import { listIfAllowed, Unavailable } from './probes.ts';

const CHECK = 'cluster-addresses';
/** Where Calico and OVN-Kubernetes note a Node's address with the length of its subnet, which Kubernetes does not know. */
const SUBNET_ANNOTATIONS = ['projectcalico.org/IPv4Address', 'k8s.ovn.org/node-primary-ifaddr'];
const USUAL_SUBNET = 24;

export interface Use {
  readonly range: Range;
  /** Such as "the address of Node a". */
  readonly what: string;
  /** It rests on a guess at the size of a subnet. */
  readonly isGuess?: boolean;
  /** The controller watches for it, and gives it to nobody out of its blocks. */
  readonly isSkipped?: boolean;
  /** A small cluster may serve Services on it on purpose, by an entry that holds nothing else. */
  readonly mayBeShared?: boolean;
}

export async function readUses(client: KubeClient): Promise<{ uses: Use[]; gaps: Unavailable[] }> {
  const results = await Promise.all([
    listIfAllowed(client, { ...NODES, read: usesOfNode }),
    listIfAllowed(client, { ...API_SERVER, read: usesOfApiServer }),
    listIfAllowed(client, { ...DAEMON_SET, read: (object) => usesOfWorkload(readWorkload(object)) }),
    // On a cluster made by kubeadm, kube-vip is a static Pod.
    listIfAllowed(client, { ...POD, namespace: 'kube-system', read: (object) => usesOfWorkload(readPod(object)) }),
    listIfAllowed(client, { ...SERVICE_CIDR, read: usesOfServiceCidr }),
  ]);
  return {
    uses: results.flatMap((each) => (each instanceof Unavailable ? [] : each.flat())),
    gaps: results.filter((each) => each instanceof Unavailable),
  };
}

export function usesOfNode({ metadata, spec, status }: V1Node): Use[] {
  const node = `Node ${metadata?.name ?? ''}`;
  const noted = SUBNET_ANNOTATIONS.map((name) => metadata?.annotations?.[name]).join();
  const own = (status?.addresses ?? []).flatMap(({ type, address: text }) => {
    const address = parseAddress(text);
    if (address === undefined) return [];
    const length = [...noted.matchAll(/([\d.]+)\/(\d+)/g)].find(([, each]) => each === text)?.[2];
    const ends =
      type === 'InternalIP' ? subnetEnds(address, length === undefined ? undefined : Number(length), node) : [];
    return [{ range: single(address), what: `the address of ${node}`, mayBeShared: true, isSkipped: true }, ...ends];
  });
  return [...own, ...cidrUses(spec?.podCIDRs ?? [spec?.podCIDR ?? ''], `of the Pods' range on ${node}`)];
}

export function usesOfWorkload(workload: Workload): Use[] {
  return controlPlaneAddresses(workload).map((address) => ({
    range: single(address),
    what: "kube-vip's control-plane address",
    isSkipped: workload.namespace === 'kube-system',
  }));
}

function usesOfApiServer(slice: KubeObject): Use[] {
  const what = 'an address of the API server';
  return API_SERVER.read(slice, undefined, 0).map((address) => ({
    range: single(address),
    what,
    mayBeShared: true,
    isSkipped: true,
  }));
}

function usesOfServiceCidr({ spec }: KubeObject & { spec?: { cidrs?: string[] } }): Use[] {
  return cidrUses(spec?.cidrs ?? [], "of the Services' cluster IPs");
}

function cidrUses(cidrs: readonly string[], ofWhat: string): Use[] {
  return cidrs.flatMap((text) => parseCidr(text) ?? []).map((range) => ({ range, what: `part ${ofWhat}` }));
}

function subnetEnds(address: Address, length: number | undefined, owner: string): Use[] {
  const hostBits = bitsOf(4) - (length ?? USUAL_SUBNET);
  if (familyOf(address) !== 4 || hostBits < 2) return [];
  const subnet = blockAround(address, 1n << BigInt(hostBits));
  const isGuess = length === undefined;
  const of = `of ${formatRange(subnet)}, ${isGuess ? 'probably ' : ''}the subnet of ${owner}`;
  return [
    { range: single(subnet.first), what: `the network address ${of}`, isGuess },
    { range: single(subnet.last), what: `the broadcast address ${of}`, isGuess },
  ];
}

export function clusterAddressFindings(
  { uses, gaps }: { uses: readonly Use[]; gaps: readonly Unavailable[] },
  places: Places,
): Finding[] {
  const others = (places.observation?.inOtherPools.ranges ?? []).map((range): Use => ({
    range,
    what: "in another install's pool",
    isSkipped: true,
  }));
  const findings = [...offeredUses(CHECK, [...uses, ...others], places), ...gaps.map((gap) => skipped(CHECK, gap))];
  return findings.length > 0
    ? findings
    : [ok(CHECK, 'No address of a Node, a subnet or the control plane is on offer.')];
}

export interface Places {
  readonly config: Config;
  readonly observation: Observation | undefined;
  /** Each pool that is managed, with its provider. */
  readonly pools: readonly { readonly name: string; readonly provider: string }[];
  /** Whether the allocator could hand out any of these addresses. It may skip some, such as those that end in .0. */
  readonly isOffered: (pool: string, range: Range) => boolean;
}

export function placesOf(config: Config, observation: Observation | undefined, families: readonly Family[]): Places {
  const pools = observation ? resolvePolicies(config, observation).managed : [];
  const model = observation?.model(pools, families);
  return { config, observation, pools, isOffered: (pool, range) => model?.capacity(pool, new RangeSet([range])) !== 0 };
}

/** One finding for each use that lies in a provider's ranges or in a pool. */
export function offeredUses(check: string, uses: readonly Use[], places: Places): Finding[] {
  const { config, observation, pools, isOffered } = places;
  // Every Node of a subnet names its ends again.
  const distinct = distinctBy(uses.toReversed(), ({ range }) => formatRange(range)).reverse();
  return distinct.flatMap(({ range, what, isGuess, mayBeShared, isSkipped: isWatched }) => {
    const message = (parts: readonly Range[], place: string): string =>
      `${describeParts(parts)} lies in ${place}, so a Service may be given it, but it is ${what}.`;
    const inRanges = [...config.providers].flatMap(([name, { api, offer }]) => {
      const parts = offer.space.inside(range);
      const drawing = pools.filter(({ provider }) => provider === name);
      const isSkipped = drawing.length > 0 && !drawing.some((pool) => parts.some((part) => isOffered(pool.name, part)));
      if (parts.length === 0 || isSkipped) return [];
      // A provider with an API may know that the address is taken, and then never hands it out.
      const fix = `Add ${describeParts(parts)} to providers.${name}.exclude.`;
      const place = `the ranges of provider ${name}`;
      if (isWatched === true || (!api && parts.every((part) => count0Or255(part) === sizeOf(part))))
        return warning(
          check,
          `${describeParts(parts)} lies in ${place}, but it is ${what}, so poolsync skips it.`,
          fix,
        );
      return (api || isGuess ? warning : failed)(check, message(parts, place), fix);
    });
    const inPools = (observation?.listings ?? [])
      .filter((listing) => overlaps(listing.range, range))
      .flatMap(({ pool, range: entry }) => {
        const parts = new RangeSet([entry]).inside(range).filter((part) => isOffered(pool, part));
        const fix = 'Take it out of that pool or, for a block of ours, add it to the `exclude` of its provider.';
        const mayBeSound = isGuess === true || (mayBeShared === true && entry.first === entry.last);
        return parts.length > 0 ? (mayBeSound ? warning : failed)(check, message(parts, `pool ${pool}`), fix) : [];
      });
    return [...inRanges, ...inPools];
  });
}

function describeParts(parts: readonly Range[]): string {
  return parts.map((part) => (part.first === part.last ? formatAddress(part.first) : formatRange(part))).join(', ');
}
