import type { Api, Json } from './api.ts';
import { eventually } from './wait.ts';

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
