// What is reserved or remembered: for whom, until when, and at what cost. Pure.
import { compareAddresses, formatAddress } from '../addresses/address.ts';
import { indexRanges } from '../addresses/range-index.ts';
import { gather } from '../core/collections.ts';
import type { Ledger } from '../ledger/types.ts';
import type { Outline } from '../report/outline.ts';
import { idOf, type Service } from '../targets/service.ts';
import { priceOf } from './costs.ts';

export interface HeldBack {
  readonly address: string;
  readonly pool: string;
  /** As NAMESPACE/NAME. */
  readonly service: string;
  readonly use: 'reserved' | 'remembered';
  /** Whether that Service has it now. Only a reserved address is listed then. */
  readonly isHeld: boolean;
  /** Null for a reservation, which lasts as long as it is in the config. */
  readonly until: string | null;
  /** Of the address, however many Services it waits for. Null where nothing is billed, or the price is not known. */
  readonly monthlyCost: number | null;
}

export function heldBackIn(ledger: Ledger, outline: Outline, services: readonly Service[]): HeldBack[] {
  const blocks = gather(ledger, (record) => record.blocks);
  const blockAt = indexRanges(blocks, ({ cidr }) => cidr ?? []);
  const byId = new Map(services.map((service) => [idOf(service), service]));
  return gather(ledger, ({ name, remembered }) => {
    const remember = outline.pools.find((pool) => pool.name === name)?.remember;
    return remembered
      .filter(({ by, since }) => by === 'reservation' || (by === 'remember' && since !== undefined))
      .sort((a, b) => compareAddresses(a.address, b.address))
      .map(({ address, service, by, since }): HeldBack => {
        const block = blockAt(address);
        return {
          address: formatAddress(address),
          pool: name,
          service,
          use: by === 'reservation' ? 'reserved' : 'remembered',
          isHeld: byId.get(service)?.held.includes(address) ?? false,
          until: since === undefined || remember === undefined ? null : new Date(since + remember).toISOString(),
          monthlyCost: (block && priceOf(outline, block)) ?? null,
        };
      });
  });
}
