// The admission policy that refuses a write which would take poolsync's entries out of a pool, as applying the pool's
// manifest again does, and how poolsync sees that it is installed.
import { stringify } from 'yaml';
import { type ClusterView, FIELD_MANAGER, type Kind, type KubeObject, type Resource } from '../kube/cluster.ts';
import type { TargetType } from './contract.ts';
import { ENTRY_NOTES } from './entry-notes.ts';

const apiVersion = 'admissionregistration.k8s.io/v1';
const POLICY: Kind = { apiVersion, kind: 'ValidatingAdmissionPolicy', plural: 'validatingadmissionpolicies' };
const BINDING: Kind = {
  apiVersion,
  kind: 'ValidatingAdmissionPolicyBinding',
  plural: 'validatingadmissionpolicybindings',
};
/** Its value is the target's type. A chart gives the policy another name in each release, so it is known by this label. */
const GUARDS = 'poolsync.io/guards';

export function guardCommand(type: string): string {
  return `poolsync guard --target ${type} | kubectl apply -f -`;
}

/** The policy and its binding, as YAML. */
export function guardManifest({ type, poolObjects }: TargetType): string {
  const { kind, entriesInCel } = poolObjects;
  const name = `poolsync-${type}`;
  const [group, version] = kind.apiVersion.includes('/') ? kind.apiVersion.split('/') : ['', 'v1'];
  const advice = `Add them to your manifest, or change the object with kubectl edit, patch or annotate. To take them out all the same, add --field-manager=${FIELD_MANAGER}.`;
  // The note and the entry may write one range differently, but both begin with its first address.
  const isDropped =
    "!(entry in variables.after) && ['/', '-'].exists(mark, variables.note.contains('\"' + entry.split('/')[0].split('-')[0] + mark))";
  const spec = {
    // A policy that cannot be evaluated must not stop the cluster's other writes.
    failurePolicy: 'Ignore',
    matchConstraints: {
      resourceRules: [{ apiGroups: [group], apiVersions: [version], resources: [kind.plural], operations: ['UPDATE'] }],
    },
    matchConditions: [
      {
        name: 'has-entries-of-poolsync',
        expression: `has(oldObject.metadata.annotations) && '${ENTRY_NOTES}' in oldObject.metadata.annotations`,
      },
      // Not by user: a sidecar or an install from npm runs as somebody else.
      {
        name: 'is-not-by-poolsync',
        expression: `!has(request.options.fieldManager) || request.options.fieldManager != '${FIELD_MANAGER}'`,
      },
    ],
    variables: [
      { name: 'note', expression: `oldObject.metadata.annotations['${ENTRY_NOTES}']` },
      { name: 'before', expression: entriesInCel('oldObject') },
      { name: 'after', expression: entriesInCel('object') },
    ],
    validations: [
      {
        expression: `!variables.before.exists(entry, ${isDropped})`,
        // To Invalid, `kubectl apply --force` would answer by deleting the object.
        reason: 'Forbidden',
        messageExpression: `'This write would take out addresses that poolsync added, and that Services may hold: ' + variables.before.filter(entry, ${isDropped}).join(', ') + '. ${advice}'`,
        message: `This write would take out addresses that poolsync added, and that Services may hold. ${advice}`,
      },
    ],
  };
  const objects = [
    { apiVersion, kind: POLICY.kind, metadata: { name, labels: { [GUARDS]: type } }, spec },
    { apiVersion, kind: BINDING.kind, metadata: { name }, spec: { policyName: name, validationActions: ['Deny'] } },
  ];
  return objects.map((object) => stringify(object, { lineWidth: 110 })).join('---\n');
}

const optionalFor = 'see the guard against re-applied pools';

const POLICIES: Resource<{ name?: string; guards?: string }> = {
  ...POLICY,
  optionalFor,
  isSlowToChange: true,
  read: ({ metadata }) => ({ name: metadata?.name, guards: metadata?.labels?.[GUARDS] }),
};

/** Each record is the name of the policy that the binding enforces, if it does. */
const BINDINGS: Resource<string | undefined> = {
  ...BINDING,
  optionalFor,
  isSlowToChange: true,
  read: ({ spec }: KubeObject & { spec?: { policyName?: string; validationActions?: string[] } }) =>
    spec?.validationActions?.includes('Deny') ? spec.policyName : undefined,
};

export const GUARD_RESOURCES: readonly Resource[] = [POLICIES, BINDINGS];

export function isGuarded(cluster: ClusterView, type: string): boolean {
  return cluster
    .records(POLICIES)
    .some(({ name, guards }) => guards === type && cluster.records(BINDINGS).includes(name));
}
