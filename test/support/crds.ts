import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import type { Api, Json } from './api.ts';
import { eventually } from './wait.ts';

export const object = (properties: Json = {}, required?: string[]) => ({
  type: 'object',
  'x-kubernetes-preserve-unknown-fields': true,
  properties,
  required,
});

export function crdOf({ group, scope, kind, plural, spec, versions }: Json) {
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope,
      names: { kind, plural },
      versions: versions.map((name: string) => ({
        name,
        served: true,
        storage: name === versions.at(-1),
        subresources: { status: {} },
        schema: { openAPIV3Schema: { type: 'object', properties: { spec, status: object() } } },
      })),
    },
  };
}

/** Those in the folder that this environment variable names, if it is set. */
export function crdsNamedBy(variable: string) {
  const folder = process.env[variable];
  if (!folder) return undefined;
  const crds = readdirSync(folder)
    .filter((name) => /\.ya?ml$/.test(name))
    .flatMap((name) => parseAllDocuments(readFileSync(join(folder, name), 'utf8')).map((each) => each.toJS()))
    .filter((each) => each?.kind === 'CustomResourceDefinition');
  if (crds.length === 0) throw new Error(`${variable} (${folder}) holds no CustomResourceDefinition`);
  return crds;
}

/** Resolves once their kinds are served. */
export async function installCrds(api: Api, crds: Json[]) {
  await api.apply(crds);
  for (const { metadata, spec } of crds) {
    const apiVersion = `${spec.group}/${spec.versions.find((version: Json) => version.storage).name}`;
    await eventually(async () => {
      await api.pathOf({ apiVersion, kind: spec.names.kind, metadata: {} });
      // For five seconds after a CRD is established, the API server holds each create back for two.
      const path = `/apis/apiextensions.k8s.io/v1/customresourcedefinitions/${metadata.name}/status`;
      const { metadata: current, status } = await api.get(path);
      const conditions = status.conditions.map((each: Json) => ({
        ...each,
        lastTransitionTime: '2020-01-01T00:00:00Z',
      }));
      await api.patch(path, { metadata: { resourceVersion: current.resourceVersion }, status: { conditions } });
      await api.list(`/apis/${apiVersion}/${spec.names.plural}`);
    });
  }
}
