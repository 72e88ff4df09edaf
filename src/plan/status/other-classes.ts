// Services that have no address and are left to another load balancer, which may not exist.
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import type { Target } from '../../targets/contract.ts';
import { type Service } from '../../targets/service.ts';
import { OVERDUE_MS } from '../demand/queue.ts';

export interface OtherClass {
  readonly service: Service;
  readonly cause: Cause;
  /** Its own load balancer may still be about to serve it, until `overdueAt`. */
  readonly isNew: boolean;
  readonly overdueAt: number;
}

export function otherClasses({ settings }: Target, services: readonly Service[], now: number): OtherClass[] {
  const ours = settings.loadBalancerClass;
  return services
    .filter(({ unserved }) => unserved)
    .flatMap((service) => {
      const { unserved, seenAt } = service;
      if (!unserved || unserved.loadBalancerClass === ours) return [];
      const overdueAt = Math.min(seenAt, unserved.createdAt) + OVERDUE_MS;
      return { service, cause: causeFor(unserved.loadBalancerClass, ours), isNew: now < overdueAt, overdueAt };
    });
}

function causeFor(theirs: string | undefined, ours: string | undefined): Cause {
  const has = theirs === undefined ? 'no loadBalancerClass' : `the loadBalancerClass ${quote(theirs)}`;
  const served = ours === undefined ? 'without a class' : `of class ${quote(ours)}`;
  return {
    reason: 'OtherClass',
    message: `It has ${has}, and poolsync supplies only Services ${served}.`,
    fix: `Look at the load balancer that should serve it, or create it again as a Service ${served}.`,
  };
}
