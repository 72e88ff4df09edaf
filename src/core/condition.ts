// The one shape in which a problem travels, from wherever it is found to Events, `status`, `doctor` and the metrics.
import type { ObjectRef } from './object-ref.ts';
import { factsOf, type Reason, REASONS, type ReasonWithFix } from './reasons.ts';
import type { Severity } from './reasons/group.ts';

export interface Condition {
  /** What code and alerts go by. */
  readonly reason: Reason;
  /** What is the case. The text is stable, so that one condition makes one Event. */
  readonly message: string;
  /** What a person can do about it. */
  readonly fix: string;
  readonly severity: Severity;
  /** The object that it concerns, on which its Event appears. */
  readonly scope: ObjectRef;
}

/** A condition before it has a scope: one full pool is the cause of a condition on each Service that waits for it. */
export type Cause = Pick<Condition, 'reason' | 'message' | 'fix'>;

/** For a reason whose fix is always the same. */
export function causeOf(reason: ReasonWithFix, message: string): Cause {
  return { reason, message, fix: REASONS[reason].fix };
}

export function conditionOn(scope: ObjectRef, { reason, message, fix }: Cause): Condition {
  return { reason, message, fix, severity: factsOf(reason).severity, scope };
}

/** The message and the fix as one text, for an Event or a table cell. */
export function textOf({ message, fix }: Cause): string {
  return `${message} ${fix}`.trimEnd();
}

export function isProviderFault(reason: Reason): boolean {
  return factsOf(reason).isProviderFault ?? false;
}

/** Equal for as long as one problem lasts. */
export function identityOf(condition: Condition): string {
  const { scope, reason } = condition;
  const object = scope.kind === 'Service' ? scope.uid : `${scope.kind}/${scope.name}`;
  return `${object ?? scope.name} ${reason} ${isProviderFault(reason) ? '' : textOf(condition)}`;
}
