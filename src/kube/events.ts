// Stores Events as Kubernetes' own recorder does: a repeat raises the count of the Event that is there.
import { createHash } from 'node:crypto';
import type { ObjectRef } from '../core/object-ref.ts';
import { pathOf } from './client.ts';
import { EVENT, hasStatus, OUR_LABEL, unlessAnswered, type Write } from './cluster.ts';

const LONGEST_MESSAGE = 1024;

export interface EventContent {
  readonly scope: ObjectRef;
  readonly type: 'Normal' | 'Warning';
  readonly reason: string;
  readonly message: string;
}

export interface Occurrence {
  readonly event: EventContent;
  /** Occurrences with one key share an Event, even across processes. */
  readonly key: string;
  readonly count: number;
  /** If the Event is there and younger than this, it already tells of this occurrence and is left alone. */
  readonly coveredForMs?: number;
}

export interface EventApi {
  write(write: Write): Promise<unknown>;
  get(path: string): Promise<{ count?: number; lastTimestamp?: string } | undefined>;
  /** Awaited before the first of a run of Events. */
  readonly giveWay?: () => Promise<void>;
}

/** Resolves to the time that the stored Event now shows. */
export async function storeEvent(api: EventApi, occurrence: Occurrence, now: number): Promise<number> {
  const { event, key, count, coveredForMs } = occurrence;
  const at = placeOf(event.scope, key);
  const stored = await api.get(pathOf(EVENT, at.namespace, at.name));
  if (!stored) {
    // With 409, another replica has just told of the same.
    await unlessAnswered([409], api.write(creation(occurrence, now)));
    return now;
  }
  const storedAt = Date.parse(stored.lastTimestamp ?? '');
  if (Math.abs(now - storedAt) < (coveredForMs ?? 0)) return storedAt;
  const body = { count: (stored.count ?? 1) + count, lastTimestamp: timeOf(now), message: messageOf(event) };
  // With 404, it has expired since it was read.
  await api.write({ ...at, verb: 'merge', body }).catch((error: unknown) => {
    if (!hasStatus(error, 404)) throw error;
    return api.write(creation(occurrence, now));
  });
  return now;
}

function placeOf(scope: ObjectRef, key: string): Pick<Write, 'kind' | 'namespace' | 'name'> {
  const hash = createHash('sha256').update(key).digest('hex').slice(0, 16);
  const name = `${scope.name.slice(0, 200).replace(/[.-]+$/, '')}.${hash}`;
  // Kubernetes keeps the Events of cluster-wide objects in `default`.
  return { kind: EVENT, namespace: scope.namespace || 'default', name };
}

function creation({ event, key, count }: Occurrence, now: number): Write {
  const at = placeOf(event.scope, key);
  const body = {
    metadata: { name: at.name, namespace: at.namespace, labels: OUR_LABEL },
    involvedObject: event.scope,
    type: event.type,
    reason: event.reason,
    message: messageOf(event),
    source: { component: 'poolsync' },
    reportingComponent: 'poolsync',
    firstTimestamp: timeOf(now),
    lastTimestamp: timeOf(now),
    count,
  };
  return { ...at, verb: 'create', body };
}

function messageOf({ message }: EventContent): string {
  return message.slice(0, LONGEST_MESSAGE);
}

function timeOf(now: number): string {
  return new Date(now).toISOString();
}
