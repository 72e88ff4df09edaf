// Opens what earlier releases stored: their ledgers, and their pools and tags when the ledger is lost. Nothing else in
// poolsync knows of releases.
import * as z from 'zod';
import type { RangeSet } from '../addresses/range-set.ts';
import { once } from '../core/collections.ts';
import type { Block, Provider } from '../providers/contract.ts';
import { isMarked } from '../providers/order-id.ts';

/** The only format that is written. */
export const FORMAT = 3;

export class NewerLedger extends Error {}

/** Format 2 only added to format 1, so one step serves both. */
const format1Or2 = z.looseObject({ version: z.literal([1, 2]), pools: z.array(z.looseObject({})) });

/** A stored ledger of any format, in today's. What is no ledger is left for the codec to refuse. */
export function migrate(document: unknown): unknown {
  const { version = FORMAT } = z.object({ version: z.number() }).safeParse(document).data ?? {};
  if (version > FORMAT) throw new NewerLedger(`has format version ${version}`);
  const old = version < FORMAT ? format1Or2.safeParse(document).data : undefined;
  if (!old) return document;
  // The published status now says what keeps a pool from growing.
  for (const pool of old.pools) delete pool.trouble;
  return { ...old, version: FORMAT };
}

/** 0.1.0 left no note on a pool. Once its ledger is lost too, the entries of a pool that it created are the only trace. */
export function carvedWithoutNote(pool: { readonly ours: boolean }, provider: Provider): RangeSet | undefined {
  return pool.ours && !provider.api ? provider.offer.space : undefined;
}

/**
 * The orders of 0.1.0 do not say which install in the cluster placed them. `strangers` carry a pool's tags, and are in
 * neither our ledger nor our pools. If a Service of another class holds an address of an unmarked one, there is another
 * install with a pool of that name, and all the unmarked ones may be its own.
 */
export function ofAnotherInstall(strangers: readonly Block[], heldByOtherClasses: () => RangeSet): Block[] {
  const unmarked = strangers.filter(({ owner }) => !isMarked(owner?.order));
  const held = once(heldByOtherClasses);
  return unmarked.some(({ cidr }) => cidr && held().overlaps(cidr)) ? unmarked : [];
}
