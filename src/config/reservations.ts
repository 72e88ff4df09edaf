// The setting `reservations`: how it is written, and what can be wrong with it.
import * as z from 'zod';
import { type Address, familyOf, formatAddress, isAddress } from '../addresses/address.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { append } from '../core/collections.ts';
import type { PoolInput, Reservation, ValidationError } from '../core/pool-settings.ts';
import type { Provider } from '../providers/contract.ts';
import { address, listOf, parsed, section } from '../schema/values.ts';

const MOST_RESERVATIONS = 10_000;
const LABEL = '[a-z0-9](?:[-a-z0-9]{0,61}[a-z0-9])?';
const SERVICE_ID = new RegExp(`^${LABEL}/${LABEL}$`);

/** Kubernetes allows no capitals in either name, so there is only one Service that DNS/PiHole can mean. */
const serviceId = parsed((typed) => {
  const id = typed.toLowerCase().replace(/ *\/ */, '/');
  return SERVICE_ID.test(id) ? id : undefined;
}, "a Service's namespace and name, such as dns/pihole");

const reservation: z.ZodType<Reservation> = section({
  service: serviceId.describe('As NAMESPACE/NAME'),
  address: listOf(address)
    .refine((all) => new Set(all.map(familyOf)).size === all.length, 'must be one address, or one of each family')
    .optional()
    .describe('One address, or one of each family; default whichever it gets first'),
});

export const reservations = z
  .array(reservation, 'must be a list, such as [{ service: dns/pihole, address: 192.0.2.53 }]')
  .max(MOST_RESERVATIONS, `must have at most ${MOST_RESERVATIONS} items`);

/** The annotation's form: `dns/pihole=192.0.2.53,2001:db8::53, ingress/traefik`. */
export function splitReservations(typed: string): unknown[] {
  const items: { service: string; address: string[] }[] = [];
  for (const item of typed.split(/[,\n]/).map((each) => each.trim())) {
    const last = items.at(-1);
    const at = item.indexOf('=');
    if (last?.address.length && isAddress(item)) last.address.push(item);
    else if (at >= 0) items.push({ service: item.slice(0, at), address: [item.slice(at + 1)] });
    else if (item !== '') items.push({ service: item, address: [] });
  }
  return items;
}

/** Where the provider chooses the addresses, only its blocks can tell, and the planner reports what is in none. */
export function unobtainableReservations(pool: PoolInput, provider: Provider | undefined): ValidationError[] {
  const space = provider?.offer.space ?? new RangeSet();
  if (provider?.isProvisional || pool.adoptTags?.length || (provider?.api && space.ranges.length === 0)) return [];
  const own = new RangeSet(pool.addresses);
  const where = provider ? ` nor in the ranges of provider ${pool.provider}` : '';
  return (pool.reservations ?? []).flatMap(({ service, address = [] }) =>
    address
      .filter((each) => !own.has(each) && !space.has(each))
      .map((each) =>
        mistake(`${formatAddress(each)}, for ${service}, is not under addresses${where}: add it, or choose another`),
      ),
  );
}

/** Is given the pools one by one, and tells what each reserves a second time. Sharers may have one address in one pool. */
export class ReservedSoFar {
  readonly #poolOfService = new Map<string, string>();
  readonly #poolOfAddress = new Map<Address, string>();

  add({ name, reservations = [] }: Pick<PoolInput, 'name' | 'reservations'>): ValidationError[] {
    const errors: ValidationError[] = [];
    for (const { service, address = [] } of reservations) {
      const earlier = this.#poolOfService.get(service);
      if (earlier === undefined) this.#poolOfService.set(service, name);
      else if (earlier === name) errors.push(mistake(`${service} is listed twice: give both addresses in one item`));
      else errors.push(mistake(`${service} is reserved in pool ${earlier} too: remove one`));
      for (const each of address) {
        const pool = this.#poolOfAddress.get(each) ?? name;
        if (pool === name) this.#poolOfAddress.set(each, name);
        else errors.push(mistake(`${formatAddress(each)} is reserved in pool ${pool} too: remove one`));
      }
    }
    return errors;
  }
}

/** The addresses that are reserved for several Services. Whether that is a mistake depends on those Services. */
export function sharedReservations(pools: readonly Pick<PoolInput, 'reservations'>[]): [string, string[]][] {
  const owners = new Map<string, string[]>();
  for (const { service, address = [] } of pools.flatMap(({ reservations = [] }) => reservations))
    for (const each of address) append(owners, formatAddress(each), service);
  return [...owners].filter(([, services]) => services.length > 1);
}

function mistake(message: string): ValidationError {
  return { key: 'reservations', message };
}
