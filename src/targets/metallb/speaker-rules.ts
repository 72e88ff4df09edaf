// Predicts what makes MetalLB's speakers reject their config. They parse pools, advertisements and communities as one, so
// a single fault stops every later change to any pool from being announced. Nodes are not read: an advertisement with
// nodeSelectors is taken to select some node, and to share none with another advertisement.
import type { V1LabelSelector } from '@kubernetes/client-node';
import { bitsOf, type Family, familyOf } from '../../addresses/address.ts';
import { formatRange, type Range } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { append, perObject } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { rangesOf } from '../entry-list.ts';
import { matches } from '../../kube/selectors.ts';
import { type Advertisement, ADVERTISEMENT_KINDS, type PoolRecord, type PoolShape } from './objects.ts';
import type { Alias, Speakers } from './speakers.ts';

/** `message` is a clause that names the object at fault. */
export type Fault = Pick<Cause, 'message' | 'fix'>;

const USE_FRR = 'run MetalLB with FRR or FRR-K8s';

/** The first fault in the config as it stands. Pools that are invalid by themselves are left to `invalidPool`. */
export function configFault(
  pools: readonly PoolRecord[],
  advertisements: readonly Advertisement[],
  speakers: Speakers,
): Fault | undefined {
  return (
    first(speakers.aliases ?? [], (alias) => aliasFault(alias, speakers)) ??
    first(advertisements, (each) => advertisementFault(each, speakers)) ??
    first(pools, (pool) => poolFault(pool.name, rangesOf(pool.entries), selecting(advertisements, pool), speakers))
  );
}

export function selects({ spec }: Advertisement, pool: PoolShape): boolean {
  const { ipAddressPools: names = [], ipAddressPoolSelectors: selectors = [] } = spec;
  if (names.length === 0 && selectors.length === 0) return true;
  return names.includes(pool.name) || selectors.some((selector) => matches(selector, pool.labels));
}

/** Those that select the pool, in their order. */
export function selecting<Each extends Advertisement>(all: readonly Each[], pool: PoolShape): Each[] {
  const { byPool, others } = placesIn(all);
  return [...(byPool.get(pool.name) ?? []), ...others]
    .sort((a, b) => a - b)
    .map((place) => all[place] as Each)
    .filter((each) => selects(each, pool));
}

/** Most advertisements only name their pools, and there may be one for each of a thousand pools. */
const placesIn = perObject((all: readonly Advertisement[]) => {
  const byPool = new Map<string, number[]>();
  const others: number[] = [];
  for (const [place, { spec }] of all.entries()) {
    if (!spec.ipAddressPools?.length || spec.ipAddressPoolSelectors?.length) others.push(place);
    else for (const name of new Set(spec.ipAddressPools)) append(byPool, name, place);
  }
  return { byPool, others };
});

/** What is wrong with an advertisement whatever its pools hold. */
export function advertisementFault(advertisement: Advertisement, speakers: Speakers): Fault | undefined {
  const { spec } = advertisement;
  const title = titleOf(advertisement);
  const selectors = [spec.ipAddressPoolSelectors, spec.nodeSelectors, spec.serviceSelectors];
  if ([spec.ipAddressPools, spec.peers, spec.communities].some(hasRepeats) || selectors.some(hasRepeatedSelectors)) {
    return { message: `${title} has a list with the same item twice`, fix: 'Remove the repeated item.' };
  }
  const aggregates = aggregateSize(advertisement, 4) !== 1 || aggregateSize(advertisement, 6) !== 1;
  if (aggregates && spec.serviceSelectors?.length) {
    return {
      message: `${title} has both serviceSelectors and an aggregationLength, which are mutually exclusive`,
      fix: 'Remove either the selectors or the length.',
    };
  }
  return first(spec.communities ?? [], (community) => communityFault(title, community, speakers));
}

/** What is wrong with a pool of these entries under these advertisements. */
export function poolFault(
  pool: string,
  entries: readonly Range[],
  advertisements: readonly Advertisement[],
  speakers: Speakers,
): Fault | undefined {
  return (
    familyFault(pool, familiesIn(entries), advertisements, speakers) ??
    first(entries, (entry) => aggregationFault(entry, advertisements))
  );
}

/** What `added` would bring to a pool, as opposed to a fault that `others` have by themselves. */
export function additionFault(
  faultUnder: (advertisements: readonly Advertisement[]) => Fault | undefined,
  added: Advertisement,
  others: readonly Advertisement[],
): Fault | undefined {
  return (
    faultUnder([added]) ?? first(others, (other) => (faultUnder([other]) ? undefined : faultUnder([added, other])))
  );
}

/** What is wrong with any pool of these families under these advertisements. */
export function familyFault(
  pool: string,
  families: readonly Family[],
  advertisements: readonly Advertisement[],
  speakers: Speakers,
): Fault | undefined {
  const routed = advertisements.filter(({ protocol }) => protocol === 'bgp');
  return (
    (families.includes(6) ? first(routed, (each) => ipv6Fault(pool, each, speakers)) : undefined) ??
    first(routed, (a) => first(routed, (b) => localPrefFault(pool, families, a, b)))
  );
}

export function aggregationFault(entry: Range, advertisements: readonly Advertisement[]): Fault | undefined {
  const strict = advertisements.find((each) => {
    const size = aggregateSize(each, familyOf(entry.first));
    return size > 1 && new RangeSet([entry]).firstBlock(BigInt(size)) === undefined;
  });
  return (
    strict && {
      message: `${formatRange(entry)} is smaller than the aggregation length of ${titleOf(strict)} allows`,
      fix: 'Raise that length.',
    }
  );
}

/** How many addresses one announced route covers. Every entry must hold a CIDR block of that size. */
export function aggregateSize({ spec }: Advertisement, family: Family): number {
  const length = family === 4 ? spec.aggregationLength : spec.aggregationLengthV6;
  return 2 ** (bitsOf(family) - (length ?? bitsOf(family)));
}

export function familiesIn(entries: readonly Range[]): Family[] {
  return [...new Set(entries.map(({ first }) => familyOf(first)))];
}

/** An empty list of peers means all of them. */
export function reaches({ spec: { peers = [] } }: Advertisement, peer: string): boolean {
  return peers.length === 0 || peers.includes(peer);
}

export function titleOf({ protocol, name }: Advertisement): string {
  return `${ADVERTISEMENT_KINDS[protocol].kind} ${name}`;
}

function ipv6Fault(pool: string, advertisement: Advertisement, { mode, peers }: Speakers): Fault | undefined {
  const selection = `${titleOf(advertisement)} selects pool ${pool}`;
  if (mode === 'native') {
    return {
      message: `${selection}, and native BGP mode does not support IPv6`,
      fix: `Keep IPv6 in a pool that no BGPAdvertisement selects, or ${USE_FRR}.`,
    };
  }
  const echoing = peers?.find(({ name, hasEcho }) => hasEcho && reaches(advertisement, name));
  return (
    echoing && {
      message: `${selection} for BGPPeer ${echoing.name}, whose BFD echo mode does not support IPv6`,
      fix: "Turn echoMode off in that peer's BFDProfile, or leave the peer out of the advertisement.",
    }
  );
}

/** One route cannot go to one peer with two preferences. Routes differ if their lengths do, in every family of the pool. */
function localPrefFault(
  pool: string,
  families: readonly Family[],
  a: Advertisement,
  b: Advertisement,
): Fault | undefined {
  const isClash =
    (a.spec.localPref ?? 0) !== (b.spec.localPref ?? 0) &&
    [a, b].every(({ spec }) => !spec.nodeSelectors?.length && !spec.serviceSelectors?.length) &&
    families.some((family) => aggregateSize(a, family) === aggregateSize(b, family)) &&
    (!a.spec.peers?.length || a.spec.peers.some((peer) => reaches(b, peer)));
  if (!isClash) return undefined;
  return {
    message: `${titleOf(a)} and ${titleOf(b)} give the routes of pool ${pool} different local preferences`,
    fix: 'Give both the same localPref, or different pools or peers.',
  };
}

function communityFault(title: string, community: string, { mode, aliases }: Speakers): Fault | undefined {
  const usage = `${title} has the community ${quote(community)}`;
  const format = formatOf(community);
  if (format === 'large' && mode === 'native') return largeCommunityFault(usage);
  if (format || aliases?.some(({ name }) => name === community)) return undefined;
  if (community.includes(':')) return malformedCommunityFault(usage);
  if (!aliases) return undefined;
  return {
    message: `${usage}, which no Community defines`,
    fix: 'Define that alias in a Community, or write its value: no-export, for one, is 65535:65281.',
  };
}

function aliasFault(alias: Alias, { mode, aliases = [] }: Speakers): Fault | undefined {
  const definition = `Community ${alias.community} defines ${quote(alias.name)}`;
  const format = formatOf(alias.value);
  if (!format) return malformedCommunityFault(`${definition} as ${quote(alias.value)}`);
  if (format === 'large' && mode === 'native') return largeCommunityFault(`${definition} as ${quote(alias.value)}`);
  if (!aliases.some((other) => other !== alias && other.name === alias.name)) return undefined;
  return { message: `${definition}, which is defined twice`, fix: 'Remove one of the definitions.' };
}

function malformedCommunityFault(usage: string): Fault {
  return {
    message: `${usage}, which is not a valid community`,
    fix: 'Write two numbers up to 65535, such as 65000:1. For a 32-bit ASN, FRR takes large:4200000001:0:1.',
  };
}

function largeCommunityFault(usage: string): Fault {
  return {
    message: `${usage}, and native BGP mode does not support large communities`,
    fix: `Write two numbers up to 65535, or ${USE_FRR}.`,
  };
}

function formatOf(community: string): 'standard' | 'large' | undefined {
  const fit = (bits: number, fields: readonly string[]): boolean =>
    fields.every((field) => /^\d+$/.test(field) && Number(field) < 2 ** bits);
  const fields = community.split(':');
  if (fields.length === 2 && fit(16, fields)) return 'standard';
  return fields.length === 4 && fields[0] === 'large' && fit(32, fields.slice(1)) ? 'large' : undefined;
}

function hasRepeats(items: readonly unknown[] = []): boolean {
  return items.length > 1 && new Set(items.map((item) => JSON.stringify(item))).size < items.length;
}

/** MetalLB compares selectors with their values sorted, and also refuses repeats within one. */
function hasRepeatedSelectors(selectors: readonly V1LabelSelector[] = []): boolean {
  const sorted = selectors.map(({ matchLabels = {}, matchExpressions = [] }) => ({
    labels: Object.entries(matchLabels).sort(),
    expressions: matchExpressions.map(({ key, operator, values = [] }) => ({
      key,
      operator,
      values: values.toSorted(),
    })),
  }));
  return (
    hasRepeats(sorted) ||
    sorted.some(({ expressions }) => hasRepeats(expressions) || expressions.some(({ values }) => hasRepeats(values)))
  );
}

export function first<Item>(items: readonly Item[], faultOf: (item: Item) => Fault | undefined): Fault | undefined {
  for (const item of items) {
    const fault = faultOf(item);
    if (fault) return fault;
  }
  return undefined;
}
