// The problems that a command shows: those that the controller publishes or, without its word, those of a local plan. Pure.
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { describeRef } from '../../core/object-ref.ts';
import { factsOf } from '../../core/reasons.ts';
import { type Problems, type Waiting, waiting } from '../../plan/status/problems.ts';
import { ORDERING } from '../../plan/status/waiting.ts';
import { conditionsIn, type PublishedStatus } from '../../report/published-status.ts';

const NO_CONTROLLER: Cause = {
  reason: 'NoController',
  message: 'No poolsync is running to get an address for it.',
  fix: 'Start poolsync, or read its log to see why it has stopped.',
};

const UNREPORTED: Cause = {
  reason: 'Unreported',
  message: 'The controller has not published why it waits, and its config is not at hand.',
  fix: 'Pass that config with --config, or read the Events of the Service.',
};

export interface Believed extends Problems {
  /** Those of `conditions` that rest only on the word of a controller which has stopped since. */
  readonly outdated: ReadonlySet<Condition>;
}

/** Who waits comes from the `local` plan, since the cluster is never behind. Why is the controller's to say. */
export function publishedProblems(published: PublishedStatus, local: Problems, isStandIn: boolean): Believed {
  const reported = reportedWaits(published);
  const unreported = (each: Waiting): Waiting => {
    if (factsOf(each.reason).needsNoConfig || (published.omitted > 0 && !isStandIn)) return lasting(each);
    return waiting(each.service, published.omitted > 0 ? UNREPORTED : ORDERING);
  };
  return {
    conditions: conditionsIn(published.problems),
    waiting: local.waiting.map((each) => reported(each) ?? unreported(each)),
    outdated: new Set(),
  };
}

/** A local plan asks no provider, so what it cannot find is taken from the controller's `last` report, if there is one. */
export function localProblems(
  local: Problems,
  isStandIn: boolean,
  last: PublishedStatus | undefined,
  isStopped: boolean,
): Believed {
  const isKnown = ({ reason }: Condition): boolean => !isStandIn || factsOf(reason).needsNoConfig === true;
  const keyOf = ({ scope, reason }: Condition): string => `${describeRef(scope)} ${reason}`;
  const found = local.conditions.filter(isKnown);
  const keys = new Set(found.map(keyOf));
  const remembered = conditionsIn(last?.problems ?? []).filter((each) => !keys.has(keyOf(each)));
  const reported = reportedWaits(last);
  const explain = (each: Waiting): Waiting => {
    if (!isStopped) return reported(each) ?? (isKnown(each) ? lasting(each) : waiting(each.service, UNREPORTED));
    if (isKnown(each) && each.reason !== 'Ordering') return lasting(each);
    return reported(each) ?? waiting(each.service, NO_CONTROLLER);
  };
  return {
    conditions: [...found, ...remembered],
    waiting: local.waiting.map(explain),
    outdated: new Set(isStopped ? remembered : []),
  };
}

function reportedWaits(published: PublishedStatus | undefined): (local: Waiting) => Waiting | undefined {
  const causes = new Map(conditionsIn(published?.waiting ?? []).map((each) => [describeRef(each.scope), each]));
  return ({ scope, service }) => {
    const cause = causes.get(describeRef(scope));
    return cause && { ...cause, scope, service };
  };
}

/** Gives the cause its usual severity. The planner takes it for passing until it has heard from the providers. */
function lasting(local: Waiting): Waiting {
  return { ...conditionOn(local.scope, local), service: local.service };
}
