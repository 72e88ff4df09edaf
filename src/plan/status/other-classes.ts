// Services that have no address and are left to another load balancer, which may not exist.
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import type { Observation } from '../../targets/contract.ts';
import type { Service } from '../../targets/service.ts';
import { OVERDUE_MS } from '../demand/queue.ts';

export interface OtherClass {
  readonly service: Service;
  readonly cause: Cause;
  /** Its own load balancer may still be about to serve it, until `overdueAt`. */
  readonly isNew: boolean;
  readonly overdueAt: number;
}

export function otherClasses({ services, classes }: Observation, now: number): OtherClass[] {
  const others: OtherClass[] = [];
  for (const service of services) {
    const { unserved, seenAt } = service;
    if (!unserved || classes.includes(unserved.loadBalancerClass ?? '')) continue;
    const overdueAt = Math.min(seenAt, unserved.createdAt) + OVERDUE_MS;
    others.push({ service, cause: causeFor(unserved.loadBalancerClass, classes), isNew: now < overdueAt, overdueAt });
  }
  return others;
}

function causeFor(theirs: string | undefined, ours: readonly string[]): Cause {
  const has = theirs === undefined ? 'no loadBalancerClass' : `the loadBalancerClass ${quote(theirs)}`;
  const served =
    ours.map((name) => (name ? `of class ${quote(name)}` : 'without a class')).join(' or ') ||
    'that its load balancer serves';
  return {
    reason: 'OtherClass',
    message: `It has ${has}, and poolsync supplies only Services ${served}.`,
    fix: `Look at the load balancer that should serve it, or create it again as a Service ${served}.`,
  };
}
