// The waiting Services and the problems of a plan, in the shape that `plan` and `status` both report.
import { type Cause, textOf } from '../core/condition.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import type { Plan } from '../plan/plan.ts';
import { idOf } from '../targets/service.ts';

export interface Problem {
  readonly object: string;
  readonly cause: string;
  readonly message: string;
}

export interface ProblemReport {
  readonly waiting: { service: string; cause: string; message: string }[];
  readonly problems: Problem[];
}

export function problemReport({ waiting, conditions }: Plan): ProblemReport {
  return {
    waiting: waiting
      .map((each) => ({ service: idOf(each.service), cause: each.reason, message: textOf(each) }))
      .sort((a, b) => a.service.localeCompare(b.service, 'en', { numeric: true })),
    problems: conditions.map((each) => problemOf(each.scope, each)),
  };
}

export function problemOf({ kind, namespace, name }: ObjectRef, cause: Cause): Problem {
  return { object: `${kind} ${namespace}/${name}`, cause: cause.reason, message: textOf(cause) };
}

/** Equal for two causes that are the same, whatever objects they are reported on. */
export function causeKey(cause: Cause): string {
  return `${cause.reason} ${textOf(cause)}`;
}
