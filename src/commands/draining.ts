// The addresses that are leaving their pools, and the Services that they wait for.
import { formatAddress } from '../addresses/address.ts';
import { RangeSet } from '../addresses/range-set.ts';
import { indexRanges } from '../addresses/range-index.ts';
import type { Plan } from '../plan/plan.ts';
import { idOf, type Service } from '../targets/service.ts';

export interface DrainingService {
  readonly service: string;
  readonly address: string;
  readonly pool: string;
}

export function drainingIn({ pools }: Plan, pool: string): RangeSet {
  const closures = pools.get(pool)?.closures ?? [];
  return new RangeSet(
    closures.flatMap(({ reason, addresses }) =>
      ['draining', 'excluded', 'lost'].includes(reason) ? addresses.ranges : [],
    ),
  );
}

export function drainingServices(plan: Plan, services: readonly Service[]): DrainingService[] {
  const poolAt = indexRanges(plan.pools.keys(), (pool) => drainingIn(plan, pool).ranges);
  return services
    .flatMap((service) =>
      service.held.flatMap((address) => {
        const pool = poolAt(address);
        return pool === undefined ? [] : { service: idOf(service), address: formatAddress(address), pool };
      }),
    )
    .sort((a, b) => a.service.localeCompare(b.service, 'en', { numeric: true }));
}
