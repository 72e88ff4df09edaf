// All that a pass has to tell. Events, the metrics and the published status are each made from this alone.
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import type { Observation } from '../../targets/contract.ts';
import { refTo, type Service } from '../../targets/service.ts';
import { otherClasses } from './other-classes.ts';

/** A condition on a Service. Its severity is `info` if the wait should end by itself in a moment. */
export interface Waiting extends Condition {
  readonly service: Service;
}

export interface Problems {
  /** One for each Service of type LoadBalancer that has no address. */
  readonly waiting: readonly Waiting[];
  readonly conditions: readonly Condition[];
}

/** For when nothing can be planned at all: every Service that lacks an address waits for that one cause. */
export function haltedBy(condition: Condition, observation: Observation, now: number): Problems {
  const { services, classes } = observation;
  const ours = services.filter(({ unserved }) => unserved && classes.includes(unserved.loadBalancerClass ?? ''));
  return {
    waiting: [
      ...ours.map((service) => waiting(service, condition)),
      ...otherClasses(observation, now).map(({ cause, service, isNew }) => waiting(service, cause, isNew)),
    ],
    conditions: [condition],
  };
}

/** `isPassing`: whatever its reason, this wait should end by itself in a moment. */
export function waiting(service: Service, cause: Cause, isPassing = false): Waiting {
  const { reason, message, fix, severity, scope } = conditionOn(refTo(service), cause);
  return { reason, message, fix, severity: isPassing ? 'info' : severity, scope, service };
}
