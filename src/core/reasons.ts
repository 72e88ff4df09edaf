// Every reason that a condition can have, grouped by who must act.
import type { ReasonFacts } from './reasons/group.ts';
import { INSTALLER } from './reasons/installer.ts';
import { NETWORK_OPERATOR } from './reasons/network-operator.ts';
import { NOBODY } from './reasons/nobody.ts';
import { POOL_OWNER } from './reasons/pool-owner.ts';
import { PROVIDER } from './reasons/provider.ts';
import { SERVICE_OWNER } from './reasons/service-owner.ts';

/** By their headings in docs/reasons.md. */
export const REASON_GROUPS = {
  'Nothing is wrong yet': NOBODY,
  'Change the Service': SERVICE_OWNER,
  'Change a setting or a pool': POOL_OWNER,
  'Mend the announcing': NETWORK_OPERATOR,
  'Look at the provider': PROVIDER,
  'Mend the install': INSTALLER,
};

export const REASONS = { ...NOBODY, ...SERVICE_OWNER, ...POOL_OWNER, ...NETWORK_OPERATOR, ...PROVIDER, ...INSTALLER };

export type Reason = keyof typeof REASONS;

const UNKNOWN: ReasonFacts = { severity: 'warning', meaning: '' };

/** A status that a newer controller published may have a reason which this program does not know. */
export function factsOf(reason: Reason): ReasonFacts {
  return reason in REASONS ? REASONS[reason] : UNKNOWN;
}

export type ReasonWithFix = { [R in Reason]: (typeof REASONS)[R] extends { fix: string } ? R : never }[Reason];
