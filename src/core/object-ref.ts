/** Names one Kubernetes object, as an Event's `involvedObject` does. */
export interface ObjectRef {
  readonly apiVersion: string;
  readonly kind: string;
  /** Empty for a cluster-wide object. */
  readonly namespace: string;
  readonly name: string;
  readonly uid?: string;
}

export function describeRef({ kind, namespace, name }: ObjectRef): string {
  return `${kind} ${namespace && `${namespace}/`}${name}`;
}
