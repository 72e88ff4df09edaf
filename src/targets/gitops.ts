// Tells which tool manages an object, and so might undo poolsync's writes to it.
import type { Action } from '../core/action.ts';
import type { KubeObject } from '../kube/cluster.ts';
import { isOurs, MANAGED_BY } from '../kube/cluster.ts';

/** Each tool's labels or annotations, and the field managers under which it applies. Flux drives Helm, so it is first. */
const TOOLS = [
  {
    name: 'Flux',
    marks: ['kustomize.toolkit.fluxcd.io/name', 'helm.toolkit.fluxcd.io/name'],
    managers: /^(kustomize|helm)-controller$/,
  },
  { name: 'Argo CD', marks: ['argocd.argoproj.io/tracking-id', 'argocd.argoproj.io/instance'], managers: /^argocd/ },
  { name: 'k3s', marks: ['objectset.rio.cattle.io/hash', 'objectset.rio.cattle.io/id'], managers: /^deploy@/ },
  { name: 'Helm', marks: ['meta.helm.sh/release-name'], managers: /^helm$/ },
];

/** The field managers of tools that write a whole manifest when somebody runs them. `kubectl edit` and the like do not. */
const APPLIERS = [
  { name: 'kubectl', managers: /^kubectl(-client-side-apply|-create|-replace)?$/ },
  { name: 'Terraform', managers: /terraform|^HashiCorp$/i },
  { name: 'Ansible', managers: /ansible|^OpenAPI-Generator$/i },
  { name: 'Pulumi', managers: /^pulumi/ },
];

export function takenOver(pool: string, subject: string): Action {
  return { type: 'take', pool, subject, reason: 'takeOver is set, so the config rules it from now on' };
}

export function gitOpsToolOf({ metadata = {} }: KubeObject): string | undefined {
  const marks = { ...metadata.labels, ...metadata.annotations };
  // A tool that has let go of an object stays among its field managers.
  const fields = isOurs({ metadata }) ? [] : (metadata.managedFields ?? []);
  const tool = TOOLS.find(
    (each) =>
      each.marks.some((mark) => mark in marks) || fields.some(({ manager = '' }) => each.managers.test(manager)),
  );
  if (tool) return tool.name;
  if (marks[MANAGED_BY] === 'Helm') return 'Helm';
  // Before version 3, this common label is all that Argo CD leaves. Guessing wrong costs one annotation.
  return 'app.kubernetes.io/instance' in marks ? 'Argo CD (going by its app.kubernetes.io/instance label)' : undefined;
}

export function applierOf({ metadata = {} }: KubeObject): string | undefined {
  if (metadata.annotations?.['kubectl.kubernetes.io/last-applied-configuration'] !== undefined) return 'kubectl';
  const writers = (metadata.managedFields ?? []).filter(
    ({ fieldsV1 = {} }) => 'f:spec' in fieldsV1 || 'f:data' in fieldsV1,
  );
  return APPLIERS.find(({ managers }) => writers.some(({ manager = '' }) => managers.test(manager)))?.name;
}
