// What `poolsync usage` reports: who holds which address, and what that costs. Pure.
import { type Address, compareAddresses, formatAddress, isUnspecified, parseAddress } from '../addresses/address.ts';
import { formatRange } from '../addresses/range.ts';
import { indexRanges } from '../addresses/range-index.ts';
import { append, sum } from '../core/collections.ts';
import type { BlockRecord } from '../ledger/types.ts';
import { idOf, type Service } from '../targets/service.ts';
import type { Assessment } from './assessment/assessment.ts';
import { priceOf } from './costs.ts';
import { type HeldBack, heldBackIn } from './held-back.ts';

/** An address of one Service or, without a Service, the spare addresses of one block. */
export interface UsageRow {
  readonly namespace: string | null;
  readonly service: string | null;
  readonly address: string | null;
  readonly pool: string | null;
  readonly block: string | null;
  readonly provider: string | null;
  /** Present if nobody holds the address, and it waits for that Service. */
  readonly heldBack?: Pick<HeldBack, 'use' | 'until'>;
  /** How many addresses the row stands for. A shared one is divided among its Services. */
  readonly addresses: number;
  /** Null where nothing is billed, or the price is not known. */
  readonly monthlyCost: number | null;
}

export interface UsageTotal {
  readonly addresses: number;
  readonly monthlyCost: number | null;
}

export interface UsageReport {
  readonly rows: UsageRow[];
  readonly namespaces: (UsageTotal & { readonly namespace: string })[];
  readonly spare: UsageTotal;
  readonly total: UsageTotal;
}

type Input = Pick<Assessment, 'observation' | 'ledger' | 'outline'>;

/** With `namespace`, only its rows. Their costs are the same as in the whole report. */
export function usageReport(input: Input, namespace: string | undefined): UsageReport {
  const rows = allRows(input).filter((row) => namespace === undefined || row.namespace === namespace);
  const byNamespace = new Map<string | null, UsageRow[]>();
  for (const row of rows) append(byNamespace, row.namespace, row);
  return {
    rows,
    namespaces: [...byNamespace].flatMap(([name, own]) => (name === null ? [] : { namespace: name, ...totalOf(own) })),
    spare: totalOf(byNamespace.get(null) ?? []),
    total: totalOf(rows),
  };
}

function allRows({ observation, ledger, outline }: Input): UsageRow[] {
  const holders = new Map<Address, Payer[]>();
  for (const service of observation.services.toSorted((a, b) => compareNames(idOf(a), idOf(b))))
    for (const address of service.held) if (!isUnspecified(address)) append(holders, address, service);
  const inUse = new Set(holders.keys());
  const poolOf = new Map<Address, string>();
  for (const { address: text, pool, service, use, until } of heldBackIn(ledger, outline, observation.services)) {
    const [address, [namespace = '', name = '']] = [parseAddress(text) as Address, service.split('/')];
    if (!inUse.has(address)) append(holders, address, { namespace, name, heldBack: { use, until } });
    poolOf.set(address, pool);
  }

  const blocks = ledger.flatMap(({ name, blocks: own }) => own.map((block) => ({ pool: name, block })));
  const blockAt = indexRanges(blocks, ({ block }) => block.cidr ?? []);
  const heldIn = new Map<BlockRecord | undefined, Address[]>();
  for (const address of [...holders.keys()].sort(compareAddresses)) append(heldIn, blockAt(address)?.block, address);

  const rowsFor = (address: Address, place: Place, cents: number | null): UsageRow[] => {
    const sharers = holders.get(address) ?? [];
    return sharers.map(({ namespace, name, heldBack }, index) => ({
      namespace,
      service: name,
      address: formatAddress(address),
      ...place,
      ...(heldBack && { heldBack }),
      addresses: 1 / sharers.length,
      monthlyCost: fromCents(shareOf(cents, sharers.length, index, index + 1)),
    }));
  };

  const inBlocks = blocks.flatMap(({ pool, block }) => {
    const place = { pool, block: block.cidr ? formatRange(block.cidr) : block.id, provider: block.provider };
    const price = priceOf(outline, block);
    const cents = price === undefined ? null : Math.round(price * block.size * 100);
    const held = heldIn.get(block) ?? [];
    const size = Math.max(block.size, held.length);
    const used = held.flatMap((address, index) => rowsFor(address, place, shareOf(cents, size, index, index + 1)));
    if (held.length === size || block.state === 'gone' || block.state === 'denied') return used;
    const spare = { addresses: size - held.length, monthlyCost: fromCents(shareOf(cents, size, held.length, size)) };
    return [...used, { namespace: null, service: null, address: null, ...place, ...spare }];
  });

  const listingAt = indexRanges(observation.listings, ({ range }) => range);
  const elsewhere = (heldIn.get(undefined) ?? []).flatMap((address) =>
    rowsFor(
      address,
      { pool: listingAt(address)?.pool ?? poolOf.get(address) ?? null, block: null, provider: null },
      null,
    ),
  );
  return [...inBlocks, ...elsewhere].sort(
    (a, b) =>
      Number(a.namespace === null) - Number(b.namespace === null) ||
      compareNames(a.namespace ?? '', b.namespace ?? '') ||
      compareNames(a.service ?? '', b.service ?? ''),
  );
}

/** A Service that holds an address, or one for which it waits. */
type Payer = Pick<Service, 'namespace' | 'name'> & Pick<UsageRow, 'heldBack'>;

type Place = Pick<UsageRow, 'pool' | 'block' | 'provider'>;

/** The parts `from` up to `to`, of `parts` equal ones. Rounding the running total makes all shares add up exactly. */
function shareOf(cents: number | null, parts: number, from: number, to: number): number | null {
  return cents === null ? null : Math.round((cents * to) / parts) - Math.round((cents * from) / parts);
}

function fromCents(cents: number | null): number | null {
  return cents === null ? null : cents / 100;
}

function totalOf(rows: readonly UsageRow[]): UsageTotal {
  const cents = rows.flatMap(({ monthlyCost }) => (monthlyCost === null ? [] : Math.round(monthlyCost * 100)));
  return {
    addresses: Math.round(sum(rows.map(({ addresses }) => addresses)) * 100) / 100,
    monthlyCost: cents.length > 0 ? sum(cents) / 100 : null,
  };
}

const compareNames = new Intl.Collator('en', { numeric: true }).compare;
