import { type Kind, optionalUseOf, type Resource } from './cluster.ts';

/** The resourceAttributes of an access review. Without a namespace, the permission is cluster-wide. */
export interface Permission {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
  /** Set if `run` works without it: the feature that wants it, in words that follow "poolsync cannot". */
  readonly optionalFor?: string;
}

export function may(
  verbs: readonly string[],
  kind: Kind & Pick<Resource, 'optionalFor' | 'isNeededToRun'>,
  namespace?: string,
  name?: string,
): Permission[] {
  const group = kind.apiVersion.split('/').at(-2) ?? '';
  // RBAC cannot limit a create to a name.
  return verbs.map((verb) => ({
    verb,
    group,
    resource: kind.plural,
    namespace,
    name: verb === 'create' ? undefined : name,
    optionalFor: optionalUseOf(kind, true),
  }));
}
