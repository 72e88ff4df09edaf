// Prints what is reserved or remembered, for `status` and `plan`.
import type { HeldBack } from '../commands/held-back.ts';
import { formatDuration } from '../core/durations.ts';
import { money, table } from './output.ts';

export function heldBackSection(all: readonly HeldBack[]): string {
  if (all.length === 0) return '';
  const rows = all.map(({ address, pool, service, use, isHeld, until, monthlyCost }) => [
    address,
    pool,
    service,
    isHeld ? `${use}, in use` : describeHold(use, until),
    money(monthlyCost),
  ]);
  return table(['ADDRESS', 'POOL', 'FOR', 'STATE', 'MONTHLY'], rows);
}

export function describeHold(use: HeldBack['use'], until: string | null): string {
  return until === null ? use : `${use} for ${formatDuration(Math.max(1000, Date.parse(until) - Date.now()))} more`;
}
