// The decisions of the Cilium stand-in, after the LB-IPAM of Cilium 1.19: plain Kubernetes objects in, changes out.
// Like the real one it remembers what it has given, so a new instance is a restart.
import { isDeepStrictEqual } from 'node:util';
import type { Json } from '../api.ts';
import { entryOf, familyOf, formatAddress, parseAddress, parseCidr, parseSpan, sorted } from './addresses.ts';
import type { Family, Span } from './addresses.ts';
import { selects } from './metallb-rules.ts';
import { seededRandom, shuffled } from './random.ts';

const SATISFIED = 'cilium.io/IPAMRequestSatisfied';
const LONG_AGO = '2000-01-01T00:00:00Z';
const CLASSES = [undefined, 'io.cilium/l2-announcer', 'io.cilium/bgp-control-plane'];

interface Entry extends Span {
  pool: string;
  /** The Services on each address in use. A withheld end has none. */
  holders: Map<bigint, Client[]>;
}

interface Client {
  service: Json;
  given: Map<bigint, Entry>;
}

function annotation({ metadata }: Json, name: string): string {
  return (
    metadata.annotations?.[`lbipam.cilium.io/${name}`] ?? metadata.annotations?.[`io.cilium/lb-ipam-${name}`] ?? ''
  );
}

const parseAll = (texts: string[]) => texts.flatMap((text) => parseAddress(text.trim()) ?? []);
export const requestedBy = (service: Json) =>
  parseAll([service.spec.loadBalancerIP ?? '', ...annotation(service, 'ips').split(',')]);
const ingressOf = (service: Json): Json[] => service.status?.loadBalancer?.ingress ?? [];
const shownBy = (service: Json) => parseAll(ingressOf(service).map(({ ip = '' }) => ip));
const familiesOf = ({ spec }: Json): Family[] => spec.ipFamilies ?? ['IPv4'];

function isSatisfied(service: Json, addresses: bigint[]) {
  const requested = requestedBy(service);
  if (requested.length > 0) return requested.every((address) => addresses.includes(address));
  return familiesOf(service).every((family) => addresses.some((address) => familyOf(address) === family));
}

export function isResponsibleFor({ metadata, spec }: Json) {
  const isForOtherProxy = metadata.labels?.['service.kubernetes.io/service-proxy-name'] !== undefined;
  return spec.type === 'LoadBalancer' && CLASSES.includes(spec.loadBalancerClass) && !isForOtherProxy;
}

export function poolSelects(pool: Json, { metadata: { namespace, name, labels } }: Json) {
  const all = { ...labels, 'io.kubernetes.service.namespace': namespace, 'io.kubernetes.service.name': name };
  return selects(pool.spec.serviceSelector ?? {}, all);
}

export function areCompatible(a: Json, b: Json) {
  const lists = (one: Json, other: Json) =>
    annotation(one, 'sharing-cross-namespace')
      .split(',')
      .some((item) => item === '*' || item === other.metadata.namespace);
  const portsOf = ({ spec }: Json): string[] => spec.ports.map(({ port, protocol = 'TCP' }) => `${port}/${protocol}`);
  const isLocal = ({ spec }: Json) => spec.externalTrafficPolicy === 'Local';
  const haveSamePods = () =>
    Object.keys(a.spec.selector ?? {}).length > 0 && isDeepStrictEqual(a.spec.selector, b.spec.selector);
  return (
    annotation(a, 'sharing-key') !== '' &&
    annotation(a, 'sharing-key') === annotation(b, 'sharing-key') &&
    (a.metadata.namespace === b.metadata.namespace || (lists(a, b) && lists(b, a))) &&
    !portsOf(a).some((port) => portsOf(b).includes(port)) &&
    isLocal(a) === isLocal(b) &&
    (!isLocal(a) || haveSamePods())
  );
}

export const parseBlock = ({ cidr, start = '', stop }: Json) =>
  cidr ? parseCidr(cidr) : parseSpan([start, stop || start]);
const isSameSpan = (a: Span, b: Span) => a.first === b.first && a.last === b.last;
const anyOverlap = (spans: Span[]) => sorted(spans).some((span, at, all) => at > 0 && span.first <= all[at - 1]!.last);

export class LbIpam {
  /** Of all pools, in the order in which they were loaded. */
  #entries: Entry[] = [];
  #pools = new Map<string, Json>();
  #conflicting = new Set<string>();
  readonly #clients = new Map<string, Client>();
  /** The addresses that were given under each sharing key. A key that a holder gets later is not noted. */
  readonly #byKey = new Map<string, Map<bigint, Entry>>();
  readonly #random;

  constructor(seed = 1) {
    this.#random = seededRandom(seed);
  }

  allocate(services: Json[], pools: Json[]) {
    const wasAwake = this.#pools.size > 0;
    this.#load(pools);
    if (!wasAwake && pools.length === 0) return [];
    const disowned = this.#follow(services);

    const clients = shuffled([...this.#clients.values()], this.#random);
    const looksServed = ({ service }: Client) => isSatisfied(service, shownBy(service));
    const reasons = new Map<Client, string>();
    for (const client of [...clients.filter(looksServed), ...clients.filter((each) => !looksServed(each))]) {
      this.#revalidate(client);
      reasons.set(client, this.#satisfy(client));
    }
    // Each write of a status is an event, after which all who wait are tried again, and may now find somebody to join.
    for (const client of clients) if (reasons.get(client) !== 'satisfied') reasons.set(client, this.#satisfy(client));

    const changes = clients.flatMap((client) =>
      statusChange(client.service, [...client.given.keys()], reasons.get(client)),
    );
    if (pools.length === 0) this.#clients.clear();
    return [...disowned.flatMap((service) => statusChange(service, [], undefined)), ...changes];
  }

  conditionsOf(pool: string) {
    const used = this.#entries.reduce((sum, entry) => sum + (entry.pool === pool ? entry.holders.size : 0), 0);
    const conflict = this.#conflicting.has(pool)
      ? { status: 'True', reason: 'cidr_overlap', message: 'Pool conflicts since its ranges overlap others' }
      : { status: 'False', reason: 'resolved', message: '' };
    return [
      { type: 'cilium.io/PoolConflict', ...conflict },
      { type: 'cilium.io/IPsUsed', status: 'Unknown', reason: 'noreason', message: String(used) },
    ].map((condition) => ({ ...condition, lastTransitionTime: LONG_AGO }));
  }

  /** An entry is known by its ends. One that cannot be read voids the pool's edit, or ends its first loading. */
  #load(pools: Json[]) {
    const before = this.#pools;
    this.#pools = new Map(pools.map((pool) => [pool.metadata.name, pool]));
    const edited = pools.filter(({ metadata, spec }) => !isDeepStrictEqual(before.get(metadata.name)?.spec, spec));
    if (edited.length === 0 && before.size === pools.length) return;
    this.#entries = this.#entries.filter(({ pool }) => this.#pools.has(pool));
    for (const { metadata, spec } of shuffled(edited, this.#random)) {
      const spans: (Span | undefined)[] = (spec.blocks ?? []).map(parseBlock);
      const readable = spans.slice(0, spans.includes(undefined) ? spans.indexOf(undefined) : undefined) as Span[];
      if (readable.length < spans.length && before.has(metadata.name)) continue;
      const loaded = this.#entries.filter(({ pool }) => pool === metadata.name);
      const gone = new Set(loaded.filter((entry) => !readable.some((span) => isSameSpan(span, entry))));
      this.#entries = this.#entries.filter((entry) => !gone.has(entry));
      for (const [index, span] of readable.entries()) {
        if (loaded.some((entry) => isSameSpan(span, entry))) continue;
        const withholds = spec.allowFirstLastIPs === 'No' && spec.blocks[index].cidr && span.last - span.first > 1n;
        const ends = withholds ? [span.first, span.last] : [];
        this.#entries.push({ ...span, pool: metadata.name, holders: new Map(ends.map((end) => [end, []])) });
      }
    }
    const standing: Span[] = [];
    this.#conflicting = new Set();
    const bornAt = ({ metadata }: Json) => Date.parse(metadata.creationTimestamp) || 0;
    for (const { metadata } of pools.toSorted((a, b) => bornAt(a) - bornAt(b))) {
      const own = this.#entries.filter(({ pool }) => pool === metadata.name);
      if (anyOverlap([...standing, ...own])) this.#conflicting.add(metadata.name);
      else standing.push(...own);
    }
    const entries = new Set(this.#entries);
    for (const client of this.#clients.values()) {
      for (const [address, entry] of client.given) if (!entries.has(entry)) this.#takeBack(client, address);
    }
  }

  /** Returns the Services that have stopped being of type LoadBalancer. */
  #follow(services: Json[]) {
    const byUid = new Map(services.map((service) => [service.metadata.uid, service]));
    const disowned: Json[] = [];
    for (const [uid, client] of this.#clients) {
      const service = byUid.get(uid);
      if (service && isResponsibleFor(service)) continue;
      for (const address of client.given.keys()) this.#takeBack(client, address);
      this.#clients.delete(uid);
      if (service && service.spec.type !== 'LoadBalancer') disowned.push(service);
    }
    for (const service of services.filter(isResponsibleFor)) {
      entryOf(this.#clients, service.metadata.uid, () => ({ service, given: new Map() })).service = service;
    }
    return disowned;
  }

  /** Takes back what it may no longer have, and adopts what it shows. */
  #revalidate(client: Client) {
    const { service, given } = client;
    const requested = requestedBy(service);
    const isWanted = (address: bigint) =>
      requested.length > 0 ? requested.includes(address) : familiesOf(service).includes(familyOf(address));
    for (const [address, entry] of given) {
      const isAllowed = poolSelects(this.#pools.get(entry.pool), service) && this.#fits(client, address, entry);
      if (!isWanted(address) || !isAllowed) this.#takeBack(client, address);
    }
    for (const address of shownBy(service).filter((each) => !given.has(each) && isWanted(each))) {
      const entry = this.#entryWith(address);
      if (entry && this.#isOpenTo(entry, service) && !entry.holders.has(address)) this.#give(client, address, entry);
    }
  }

  /** Returns the reason of its condition. */
  #satisfy(client: Client) {
    const { service, given } = client;
    const requested = requestedBy(service);
    const failures =
      requested.length > 0
        ? requested.filter((address) => !given.has(address)).map((address) => this.#giveFixed(client, address))
        : familiesOf(service)
            .toSorted()
            .filter((family) => ![...given.keys()].some((address) => familyOf(address) === family))
            .map((family) => this.#giveAny(client, family));
    return failures.findLast(Boolean) ?? 'satisfied';
  }

  #giveFixed(client: Client, address: bigint) {
    const entry = this.#entryWith(address);
    if (!entry) return 'no_pool';
    if (!this.#isOpenTo(entry, client.service)) return 'pool_selector_mismatch';
    if (entry.holders.has(address) && !annotation(client.service, 'sharing-key')) return 'already_allocated';
    if (!this.#fits(client, address, entry)) return 'already_allocated_incompatible_service';
    return this.#give(client, address, entry);
  }

  #giveAny(client: Client, family: Family) {
    for (const [address, entry] of this.#byKey.get(annotation(client.service, 'sharing-key')) ?? []) {
      if (familyOf(address) === family && entry.holders.has(address) && this.#fits(client, address, entry))
        return this.#give(client, address, entry);
    }
    const open = new Set([...this.#pools.values()].filter((pool) => poolSelects(pool, client.service)));
    let reason = 'no_pool';
    for (const entry of this.#entries) {
      if (familyOf(entry.first) !== family || !open.has(this.#pools.get(entry.pool)) || !this.#isOn(entry)) continue;
      reason = 'out_of_ips';
      let address = entry.first;
      while (entry.holders.has(address)) address++;
      if (address <= entry.last) return this.#give(client, address, entry);
    }
    return reason;
  }

  #isOn({ pool }: Entry) {
    return !this.#conflicting.has(pool) && !this.#pools.get(pool).spec.disabled;
  }

  #isOpenTo(entry: Entry, service: Json) {
    return poolSelects(this.#pools.get(entry.pool), service);
  }

  #entryWith(address: bigint) {
    return this.#entries.find((entry) => entry.first <= address && address <= entry.last && this.#isOn(entry));
  }

  #fits(client: Client, address: bigint, { holders }: Entry) {
    return (holders.get(address) ?? []).every((each) => each === client || areCompatible(each.service, client.service));
  }

  #give(client: Client, address: bigint, entry: Entry): undefined {
    client.given.set(address, entry);
    entryOf(entry.holders, address, () => []).push(client);
    const key = annotation(client.service, 'sharing-key');
    if (key) entryOf(this.#byKey, key, () => new Map()).set(address, entry);
  }

  #takeBack(client: Client, address: bigint) {
    const { holders } = client.given.get(address)!;
    client.given.delete(address);
    const others = holders.get(address)!.filter((each) => each !== client);
    if (others.length > 0) return void holders.set(address, others);
    holders.delete(address);
    this.#byKey.get(annotation(client.service, 'sharing-key'))?.delete(address);
  }
}

function statusChange(service: Json, addresses: bigint[], reason: string | undefined) {
  const shown = shownBy(service);
  const isShown = ingressOf(service).length === addresses.length && addresses.every((each) => shown.includes(each));
  if (isShown && service.status?.conditions?.[0]?.reason === reason) return [];
  const ingress = addresses.length > 0 ? addresses.map((address) => ({ ip: formatAddress(address) })) : null;
  const condition = { type: SATISFIED, status: reason === 'satisfied' ? 'True' : 'False', reason, message: '' };
  const conditions = reason ? [{ ...condition, lastTransitionTime: LONG_AGO }] : null;
  return [{ service, patch: { status: { loadBalancer: { ingress }, conditions } } }];
}
