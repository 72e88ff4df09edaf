// What the rest of poolsync knows of Kubernetes: objects to read and writes to ask for.
import type { V1ManagedFieldsEntry, V1ObjectMeta } from '@kubernetes/client-node';
import { unlessError } from '../core/errors.ts';

export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: V1ObjectMeta;
}

export interface Kind {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
}

/** A set of objects to cache: all of a kind, those of one namespace, or the one with a name. */
export interface Resource<T = unknown> extends Kind {
  readonly namespace?: string;
  readonly name?: string;
  readonly exceptNamespace?: string;
  /** No withdrawal or release rests on it being up to the instant, so it is left out of the fresh list before one. */
  readonly isSlowToChange?: boolean;
  /**
   * Makes the resource optional, and names the feature that wants it, in words that follow "poolsync cannot". If
   * RBAC forbids its list or its CRD is missing, it has no records and all else goes on.
   */
  readonly optionalFor?: string;
  /** It is optional only for commands, which may have a user's narrower rights. */
  readonly isNeededToRun?: boolean;
  /**
   * Reduces an object to the record that is kept. `previous` is the last record of the object with this UID.
   * A record that equals `previous` in all but a `resourceVersion` property is stored, but is no change.
   */
  read(object: KubeObject, previous: T | undefined, now: number): T;
}

/** What goes missing without the resource, if that can be borne. `isActing` is true of `run`, and false of commands. */
export function optionalUseOf(
  { optionalFor, isNeededToRun }: Pick<Resource, 'optionalFor' | 'isNeededToRun'>,
  isActing = false,
): string | undefined {
  return isNeededToRun && isActing ? undefined : optionalFor;
}

export interface JsonPatchStep {
  readonly op: 'test' | 'add' | 'remove';
  readonly path: string;
  readonly value?: unknown;
}

export type Write = {
  readonly kind: Kind;
  readonly namespace: string;
  readonly name: string;
  /** The API server and its webhooks judge the write, and store nothing. */
  readonly isDryRun?: boolean;
} & (
  | { readonly verb: 'create'; readonly body: KubeObject & Record<string, unknown> }
  /** A JSON merge patch. With `metadata.resourceVersion` in it, it is conditional. */
  | { readonly verb: 'merge'; readonly body: object }
  | { readonly verb: 'patch'; readonly body: readonly JsonPatchStep[] }
  | { readonly verb: 'delete'; readonly preconditions: { readonly uid?: string; readonly resourceVersion?: string } }
);

export interface ClusterView {
  /** The records of a cached resource. The same array is returned until one of them changes. */
  records<T>(resource: Resource<T>): readonly T[];
  /** Why an optional resource has no records although it may have objects. A view without this reads them all. */
  whyUnreadable?(resource: Resource): string | undefined;
}

export interface Cluster extends ClusterView {
  /** Why the records may lag behind the API server, such as a broken watch; undefined when all is well. */
  staleness(): string | undefined;
  /** Replaces the records, of one resource or all but the slow ones, by an uncached list that starts after this call. */
  refresh(resource?: Resource): Promise<void>;
  /** Once it resolves, the records show the write, and no older event undoes that. Rejects with a KubeError. */
  write(write: Write): Promise<void>;
}

/** The message is one line that says what failed and, where known, the fix. */
export class KubeError extends Error {
  /** The HTTP status; undefined when no answer came. */
  readonly status: number | undefined;
  readonly retryAfterMs: number | undefined;
  /** The request that failed, in words such as "list deployments in kube-system". */
  readonly operation: string | undefined;

  constructor(message: string, status?: number, retryAfterMs?: number, operation?: string) {
    super(message);
    this.status = status;
    this.retryAfterMs = retryAfterMs;
    this.operation = operation;
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): boolean {
  return error instanceof KubeError && statuses.includes(error.status ?? 0);
}

/** Undefined if the API server answers with one of `statuses`. */
export function unlessAnswered<T>(statuses: readonly number[], request: Promise<T>): Promise<T | undefined> {
  return unlessError((error) => hasStatus(error, ...statuses), request);
}

export const CONFIG_MAP: Kind = { apiVersion: 'v1', kind: 'ConfigMap', plural: 'configmaps' };
export const ENDPOINT_SLICE: Kind = {
  apiVersion: 'discovery.k8s.io/v1',
  kind: 'EndpointSlice',
  plural: 'endpointslices',
};
export const EVENT: Kind = { apiVersion: 'v1', kind: 'Event', plural: 'events' };
export const NAMESPACE: Kind = { apiVersion: 'v1', kind: 'Namespace', plural: 'namespaces' };
export const SERVICE: Kind = { apiVersion: 'v1', kind: 'Service', plural: 'services' };

export const FIELD_MANAGER = 'poolsync';
export const MANAGED_BY = 'app.kubernetes.io/managed-by';
export const OUR_LABEL = { [MANAGED_BY]: 'poolsync' } as const;

export function isOurs(object: KubeObject): boolean {
  return object.metadata?.labels?.[MANAGED_BY] === OUR_LABEL[MANAGED_BY];
}

/** The last write of each manager that owns a field, which is spelt as in managedFields: `f:holderIdentity`. */
export function writesOf({ metadata }: KubeObject, field: string): V1ManagedFieldsEntry[] {
  return (metadata?.managedFields ?? []).filter(({ fieldsV1 }) =>
    JSON.stringify(fieldsV1 ?? {}).includes(`"${field}"`),
  );
}

/** When the manager of that field last wrote the object, to the second; 0 if that is not tracked. */
export function fieldWrittenAt(object: KubeObject, field: string): number {
  return new Date(writesOf(object, field)[0]?.time ?? 0).getTime();
}

/** When anybody, or `manager`, last wrote the object, to the second. Undefined if its fields are not tracked. */
export function writtenAt({ metadata }: KubeObject, manager?: string): number | undefined {
  const writes = (metadata?.managedFields ?? []).filter((each) => (manager ?? each.manager) === each.manager);
  return writes.length > 0 ? Math.max(...writes.map(({ time }) => new Date(time ?? 0).getTime())) : undefined;
}

export const ANNOTATION_PREFIX = 'poolsync.io/';

/** In any letter case, so that a mistyped annotation is reported and not ignored. */
export function ourAnnotations(annotations: Readonly<Record<string, string>> = {}): Record<string, string> {
  return Object.fromEntries(
    Object.entries(annotations).filter(([name]) => name.toLowerCase().startsWith(ANNOTATION_PREFIX)),
  );
}

/** By the API server's clock, in whole seconds. */
export function creationTime({ metadata }: KubeObject, otherwise = 0): number {
  return new Date(metadata?.creationTimestamp ?? otherwise).getTime();
}
