import { createHash } from 'node:crypto';
import { EVENT, OUR_LABEL, type Write } from './cluster.ts';
import type { ObjectRef } from '../core/object-ref.ts';

const LONGEST_MESSAGE = 1024;

export interface EventContent {
  readonly scope: ObjectRef;
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

/** The name follows from `key`, so the API server refuses a repeat, even from another process. */
export function eventWrite({ scope, type, reason, message }: EventContent, key: string, now: number): Write {
  const { namespace } = scope;
  const name = `${scope.name.slice(0, 200).replace(/[.-]+$/, '')}.${createHash('sha256').update(key).digest('hex').slice(0, 16)}`;
  const time = new Date(now).toISOString();
  const body = {
    metadata: { name, namespace, labels: OUR_LABEL },
    involvedObject: scope,
    type,
    reason,
    message: message.slice(0, LONGEST_MESSAGE),
    source: { component: 'poolsync' },
    reportingComponent: 'poolsync',
    firstTimestamp: time,
    lastTimestamp: time,
    count: 1,
  };
  return { verb: 'create', kind: EVENT, namespace, name, body };
}
