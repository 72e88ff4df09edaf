// Judges a generated cluster. It knows MetalLB through the stand-in's rules, and shares no code with src/.
import {
  endsIn0Or255,
  familyOf,
  formatAddress,
  parseAddress,
  parseCidr,
  parseSpan,
  type Family,
  type Span,
} from '../support/allocators/addresses.ts';
import { allocateMetalLb, loadPools, type Pool } from '../support/allocators/metallb-rules.ts';
import type { Json } from '../support/api.ts';
import { NAMESPACES, RANGES, type Case, type PoolCase } from './metallb-case.ts';

const FAMILIES = ['IPv4', 'IPv6'] as const;
/** Each gives one order of the waiting Services, when asking whether a block was called for. */
const REPLAY_SEEDS = Array.from({ length: 16 }, (_, seed) => seed);
/** Stands for whichever address the simulator would grant next. */
const NEXT_FROM_METAL = parseAddress('198.19.0.1')!;

export interface Block {
  pool: string;
  span: Span;
  /** The cluster's revision at which its order entered the ledger. */
  orderedAt: number;
}

/** The Services as they were at each moment before a revision, the latest first. */
export type History = (revision: number) => Json[][];

export interface State {
  services: Json[];
  pools: Json[];
  blocks: Block[];
}

const namespaces = Object.entries(NAMESPACES).map(([name, labels]) => ({ metadata: { name, labels } }));
export const spanOf = (text: string) => (text.includes('-') ? parseSpan(text.split('-')) : parseCidr(text))!;
export const textOf = ({ first, last }: Span) => `${formatAddress(first)}-${formatAddress(last)}`;
export const shownBy = (service: Json): string[] =>
  (service.status.loadBalancer.ingress ?? []).map(({ ip }: Json) => ip);
export const isHandled = (service: Json) => !service.spec.loadBalancerClass;
export const within = (spans: Span[], address: bigint) =>
  spans.some(({ first, last }) => first <= address && address <= last);
/** Lower comes first. */
const rankOf = ({ serviceAllocation }: PoolCase['spec']) =>
  serviceAllocation ? serviceAllocation.priority || 1000 : 2000;
const sizeOf = ({ first, last }: Span) => Number(last - first + 1n);
const addressesIn = (span: Span) => Array.from({ length: sizeOf(span) }, (_, index) => span.first + BigInt(index));
const blocksOf = ({ name }: PoolCase, family: Family, blocks: Block[]) =>
  blocks.filter(({ pool, span }) => pool === name && familyOf(span.first) === family);

/** Every address in the Service's fixed request, well formed or not. */
export function namedBy({ metadata, spec }: Json) {
  const texts = Object.entries<string>(metadata.annotations ?? {}).filter(([key]) => key.endsWith('/loadBalancerIPs'));
  const words = [spec.loadBalancerIP ?? '', ...texts.flatMap(([, text]) => text.split(/[ ,/]/))];
  return words.flatMap((word) => parseAddress(word) ?? []);
}

function layOut({ pools }: Case, spansOf: (pool: PoolCase) => Span[]): Pool[] {
  return pools
    .map((pool) => ({
      name: pool.name,
      spans: spansOf(pool),
      autoAssign: pool.spec.autoAssign ?? true,
      avoidBuggyIPs: pool.spec.avoidBuggyIPs ?? false,
      serviceAllocation: pool.spec.serviceAllocation,
    }))
    .filter(({ spans }) => spans.length > 0);
}

const entriesOf = ({ name }: PoolCase, { pools }: State): string[] =>
  pools.find(({ metadata }) => metadata.name === name)?.spec.addresses ?? [];

/** Of a static range, an address that ends in .0 or .255 is only for a Service that asked for it. */
function usableOf({ policy }: PoolCase, span: Span, { services }: State): Span[] {
  const isSkipped = (address: bigint) =>
    policy?.provider !== 'metal' &&
    endsIn0Or255(address) &&
    !services.some((service) => shownBy(service).includes(formatAddress(address)));
  const first = isSkipped(span.first) ? span.first + 1n : span.first;
  const last = isSkipped(span.last) ? span.last - 1n : span.last;
  return first <= last ? [{ first, last }] : [];
}

const ownedBy = (pool: PoolCase, state: State): Span[] => [
  ...pool.handWritten.map(spanOf),
  ...state.blocks.flatMap((block) => (block.pool === pool.name ? usableOf(pool, block.span, state) : [])),
];

/** What each Service would hold after one pass of MetalLB, and how many addresses each pool would have left. */
function replay(services: Json[], pools: Pool[], seed = 1) {
  const { changes, poolStatus } = allocateMetalLb({ services, pools, namespaces, seed });
  return {
    addressesOf: (service: Json) => changes.find((each) => each.service === service)?.addresses ?? shownBy(service),
    free: ({ name }: PoolCase, family: Family) => poolStatus.get(name)?.[`available${family}`] ?? 0,
    assigned: ({ name }: PoolCase, family: Family) => poolStatus.get(name)?.[`assigned${family}`] ?? 0,
  };
}

/** The most that the pool could gain for one Service within its settings: an address of each family. */
function possibleGrowth(pool: PoolCase, state: State, wanted: bigint[] = []): Span[] {
  if (!pool.policy || pool.policy.paused) return [];
  const { provider, maxAddresses = Infinity } = pool.policy;
  const listed = [
    ...state.pools.flatMap(({ spec }) => spec.addresses.map(spanOf)),
    ...state.blocks.map(({ span }) => span),
  ];
  const named = state.services.flatMap(namedBy);
  const unlisted = RANGES[provider]!.map(spanOf)
    .flatMap(addressesIn)
    .filter((address) => !within(listed, address) && !(pool.spec.avoidBuggyIPs && endsIn0Or255(address)));
  const candidates = [
    ...unlisted.filter((address) => wanted.includes(address)),
    ...unlisted.filter((address) => !named.includes(address) && !endsIn0Or255(address)),
    ...(provider === 'metal' ? [NEXT_FROM_METAL] : []),
  ];
  return FAMILIES.flatMap((family) => {
    const address = candidates.find((candidate) => familyOf(candidate) === family);
    const hasRoom = billed(pool, family, state.blocks) < maxAddresses;
    return address !== undefined && hasRoom ? [{ first: address, last: address }] : [];
  });
}

const billed = (pool: PoolCase, family: Family, blocks: Block[]) =>
  blocksOf(pool, family, blocks).reduce((sum, { span }) => sum + sizeOf(span), 0);

/**
 * The claimed addresses that are out of their pool, and which a Service that waits for any address would take if they were
 * in it. Nothing can give them to their owners for certain.
 */
export function contestedIn(generated: Case, state: State): bigint[] {
  const listed = state.pools.flatMap(({ spec }) => spec.addresses.map(spanOf));
  const askers = state.services.filter((service) => shownBy(service).length === 0 && namedBy(service).length > 0);
  const claims = askers.map(namedBy).filter((addresses) => addresses.every((each) => !within(listed, each)));
  if (claims.length === 0) return [];
  const layout = layOut(generated, (pool) => ownedBy(pool, state));
  // An empty annotation may hide a request, so some that name an address take any.
  const others = state.services.filter((service) => !askers.includes(service));
  const taken = [others, ...askers.map((asker) => [...others, { ...asker }])].flatMap((services, index) => {
    const { addressesOf } = replay(services, layout);
    const own = index > 0 ? namedBy(services.at(-1)) : [];
    const isHidden = index > 0 && services.at(-1).metadata.annotations?.['metallb.io/loadBalancerIPs'] === '';
    return services
      .flatMap(addressesOf)
      .map((text) => parseAddress(text)!)
      .filter((each) => isHidden || !own.includes(each));
  });
  return [...new Set(claims.filter((addresses) => addresses.some((each) => taken.includes(each))).flat())];
}

/** What poolsync or MetalLB has yet to do. `explained` holds the UIDs of the Services that have a warning. */
export function outstanding(generated: Case, state: State, explained: Set<string>): string[] {
  const contested = contestedIn(generated, state).map((address) => ({ first: address, last: address }));
  const isContested = ({ first, last }: Span) => first === last && within(contested, first);
  const grown = (growing?: PoolCase, wanted?: bigint[]) =>
    layOut(generated, (pool) => [
      ...(pool === growing
        ? ownedBy(pool, state).filter((span) => !isContested(span))
        : entriesOf(pool, state).map(spanOf)),
      ...(pool === growing ? possibleGrowth(pool, state, wanted) : []),
    ]);
  const holders = state.services.filter((service) => shownBy(service).length > 0);
  const now = replay(holders, grown());
  const todo: string[] = [];

  for (const service of state.services.filter(isHandled)) {
    const { name, uid } = service.metadata;
    const shown = shownBy(service);
    if (now.addressesOf(service).length < shown.length) todo.push(`${name} holds ${shown} against MetalLB's rules`);
    if (shown.length === service.spec.clusterIPs.length) continue;
    const gainsIn = (pools: Pool[]) =>
      replay([...new Set([...holders, service])], pools).addressesOf(service).length > shown.length;
    const helper = generated.pools.find((pool) => gainsIn(grown(pool, namedBy(service))));
    if (gainsIn(grown())) todo.push(`there is room for ${name}, which MetalLB does not use`);
    else if (helper) todo.push(`${name} could be served by growing ${helper.name}`);
    else if (shown.length === 0 && !explained.has(uid)) todo.push(`${name} waits without an Event`);
  }
  // What a pool holds back against spilling is still its room.
  const owned = replay(
    holders,
    layOut(generated, (pool) => ownedBy(pool, state)),
  );
  for (const pool of generated.pools) {
    const canGrow = possibleGrowth(pool, state).some(({ first }) => familyOf(first) === 'IPv4');
    if (canGrow && owned.free(pool, 'IPv4') < pool.policy!.minFree) todo.push(`${pool.name} is below minFree`);
  }
  return todo;
}

/** Promises that no amount of waiting would mend. */
export function breaches(generated: Case, state: State): string[] {
  const found = loadPools(state.pools) ? [] : ['a pool is empty, malformed or overlaps'];
  for (const pool of generated.pools) {
    const entries = entriesOf(pool, state);
    const ours = state.blocks.filter((block) => block.pool === pool.name).map(({ span }) => span);
    const ranges = RANGES[pool.policy?.provider ?? '']?.map(spanOf) ?? [];
    if (pool.handWritten.some((entry, index) => entries[index] !== entry)) found.push(`${pool.name} lost an entry`);
    for (const entry of entries.slice(pool.handWritten.length)) {
      const isGranted = (address: bigint) => within(ours, address) && (ranges.length === 0 || within(ranges, address));
      if (!addressesIn(spanOf(entry)).every(isGranted))
        found.push(`${pool.name} holds ${entry}, which it was not granted`);
    }
    const cap = pool.policy?.paused ? 0 : (pool.policy?.maxAddresses ?? Infinity);
    if (FAMILIES.some((family) => billed(pool, family, state.blocks) > cap)) found.push(`${pool.name} is over its cap`);
  }
  return found;
}

/**
 * A block is spare if no Service holds an address of it and its pool would meet minFree without it. The pieces of one
 * blockSize that a cap has cut count as one block. It was called for if, at some moment up to its order and with every
 * other block ordered by then, there is an order of the waiting Services in which more is lacking without it than with
 * it: addresses for Services, or for minFree.
 */
export function spareBlocks(generated: Case, state: State, history: History) {
  const held = state.services.flatMap(shownBy).map((text) => parseAddress(text)!);
  const claims = state.blocks.filter(
    ({ span, orderedAt }) => sizeOf(span) === 1 && history(orderedAt)[0]?.flatMap(namedBy).includes(span.first),
  );
  const isClaim = (block: Block) => claims.includes(block);
  const layoutOf = (blocks: Block[]) =>
    layOut(generated, (each) => [
      ...each.handWritten.map(spanOf),
      ...blocks
        .filter(({ pool }) => pool === each.name)
        .sort((a, b) => Number(isClaim(a)) - Number(isClaim(b)))
        .flatMap(({ span }) => usableOf(each, span, state)),
    ]);

  return state.blocks.flatMap((block) => {
    const pool = generated.pools.find(({ name }) => name === block.pool)!;
    const { provider, minFree, blockSize } = pool.policy!;
    const family = familyOf(block.span.first);
    const isPiece = (other: Block) =>
      other.orderedAt === block.orderedAt && sizeOf(other.span) < blockSize && !isClaim(other);
    const pieces = isPiece(block) ? blocksOf(pool, family, state.blocks).filter(isPiece) : [block];
    const spans = pieces.map(({ span }) => span);
    const others = state.blocks.filter((other) => !pieces.includes(other));
    if (block !== pieces[0] || held.some((address) => within(spans, address))) return [];
    if (replay(state.services, layoutOf(others)).free(pool, family) < minFree) return [];

    function lacking(services: Json[], blocks: Block[], seed: number) {
      const { addressesOf, free, assigned } = replay(services, layoutOf(blocks), seed);
      const belowMinFree = generated.pools.flatMap((each) =>
        FAMILIES.filter((counted) => counted === 'IPv4' || assigned(each, counted) > 0 || each === pool).map(
          (counted) => Math.max(0, (each.policy?.minFree ?? 0) - free(each, counted)),
        ),
      );
      const unserved = services.map((service) => service.spec.clusterIPs.length - addressesOf(service).length);
      // A better pool for a Service is called for as much as any pool is.
      const layout = layoutOf(blocks);
      const outranked = services.map((service) => {
        const address = parseAddress(addressesOf(service)[0] ?? '');
        const home = layout.find(({ spans }) => address !== undefined && within(spans, address));
        return home ? generated.pools.filter(({ spec }) => rankOf(spec) < rankOf(home)).length / 10 : 0;
      });
      return [...belowMinFree, ...unserved, ...outranked].reduce((sum, count) => sum + count);
    }
    const earlier = others.filter(({ orderedAt }) => orderedAt <= block.orderedAt);
    // An order is judged by what it asked for: nobody can know that the provider will grant an address ending in .0.
    const isDud = provider === 'metal' && spans.flatMap(addressesIn).every(endsIn0Or255);
    const asked = isDud ? [{ ...block, span: { first: NEXT_FROM_METAL, last: NEXT_FROM_METAL } }] : pieces;
    const wasCalledFor = history(block.orderedAt).some((services) =>
      REPLAY_SEEDS.some((seed) => lacking(services, earlier, seed) > lacking(services, [...earlier, ...asked], seed)),
    );
    return [{ ...block, wasCalledFor }];
  });
}

/**
 * The Services that hold an address of a worse pool than they would if ours were bought in full. MetalLB cannot be kept
 * from some addresses: `excuse` says which kind it was.
 */
export function spills(generated: Case, state: State) {
  const holders = state.services.filter((service) => isHandled(service) && shownBy(service).length > 0);
  const homeOf = (texts: string[], layout: Pool[]) =>
    layout.find(({ spans }) => within(spans, parseAddress(texts[0] ?? '') ?? -1n));
  const owned = layOut(generated, (pool) => ownedBy(pool, state));
  // Waves that follow each other without a pause are one burst.
  const burstOf = ({ metadata }: Json) => {
    const wave = generated.waves.findIndex(({ services }) => services.some(({ name }) => name === metadata.name));
    return generated.waves.slice(1, wave + 1).filter(({ afterSettling }) => afterSettling).length;
  };
  const isOpen = (pool: PoolCase) => pool.handWritten.length > 0 || pool.policy?.paused;

  return holders.flatMap((service) => {
    const home = homeOf(shownBy(service), owned);
    if (!home) return [];
    const pool = generated.pools.find(({ name }) => name === home.name)!;
    // Without its key, since those with whom it could share now may have come later.
    const annotations = Object.entries(service.metadata.annotations ?? {}).filter(
      ([key]) => !key.endsWith('shared-ip'),
    );
    const metadata = { ...service.metadata, annotations: Object.fromEntries(annotations) };
    const anew = { ...service, metadata, status: { loadBalancer: {} } };
    const better = generated.pools.find((each) => {
      if (!each.policy || rankOf(each.spec) >= rankOf(home)) return false;
      const growth = possibleGrowth(each, state);
      const layout = layOut(generated, (one) => [...ownedBy(one, state), ...(one === each ? growth : [])]);
      const addresses = replay([...holders.filter((other) => other !== service), anew], layout).addressesOf(anew);
      return homeOf(addresses, layout)?.name === each.name && shownBy(service).length <= addresses.length;
    });
    if (!better) return [];
    const isHandWritten = within(pool.handWritten.map(spanOf), parseAddress(shownBy(service)[0]!)!);
    const neighbours = holders.filter((other) => other !== service && homeOf(shownBy(other), owned) === home);
    const excuses = {
      handWritten: isHandWritten || pool.policy?.paused,
      beforeHandWritten: generated.pools.some((each) => isOpen(each) && rankOf(each.spec) > rankOf(home)),
      sharing: neighbours.some((other) => shownBy(other).some((address) => shownBy(service).includes(address))),
      sameInstant: neighbours.some((other) => burstOf(other) === burstOf(service)),
    };
    const excuse = Object.entries(excuses).find(([, holds]) => holds)?.[0];
    return [{ text: `${service.metadata.name} spilled from ${better.name} to ${home.name}`, excuse }];
  });
}

/**
 * The addresses that were claimed for one Service and went to another that named none. That is poolsync's fault if the
 * winner was there from the start. One that is created between publishing and assigning cannot be foreseen.
 */
export function lostClaims({ waves }: Case, state: State, history: History) {
  return state.blocks.flatMap(({ span, orderedAt }) => {
    const address = formatAddress(span.first);
    const asks = (service: Json) => namedBy(service).includes(span.first);
    const holders = state.services.filter((service) => shownBy(service).includes(address));
    if (sizeOf(span) > 1 || !history(orderedAt).flat().some(asks) || holders.length === 0 || holders.some(asks))
      return [];
    // An owner whose other address has gone to another that asked for it could not have been served anyway.
    const isOutbid = (owner: Json) =>
      state.services.some((other) =>
        shownBy(other).some((text) => [owner, other].every((each) => namedBy(each).includes(parseAddress(text)!))),
      );
    if (state.services.filter(asks).every(isOutbid)) return [];
    const wasKnown = ({ metadata }: Json) => waves[0]!.services.some(({ name }) => name === metadata.name);
    return [{ address, wasAvoidable: holders.every(wasKnown) }];
  });
}
