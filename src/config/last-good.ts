// A copy of the config in force, kept in the cluster so that a restart during a bad edit stops no pool.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { type KubeClient, pathOf } from '../kube/client.ts';
import { CONFIG_MAP, OUR_LABEL } from '../kube/cluster.ts';
import { SERVICE_ACCOUNT } from '../kube/kubeconfig.ts';
import type { Config } from './config.ts';
import { ifAllowed, usualNamespaces } from './installed.ts';
import type { ConfigSource } from './source.ts';

export const LAST_GOOD_NAME = 'poolsync-last-good-config';

/** Only the config's own document is stored, since its file may hold a Secret beside it. */
export async function keepAsLastGood(client: KubeClient, source: ConfigSource, config: Config): Promise<void> {
  const at = { kind: CONFIG_MAP, namespace: config.target.namespace, name: LAST_GOOD_NAME };
  const data = { origin: originOf(source), document: config.document };
  const stored = await client.get<V1ConfigMap>(pathOf(at.kind, at.namespace, at.name));
  if (!stored) await client.write({ ...at, verb: 'create', body: { metadata: { labels: OUR_LABEL }, data } });
  else if (stored.data?.origin !== data.origin || stored.data.document !== data.document)
    await client.write({ ...at, verb: 'merge', body: { data } });
}

/** Undefined unless a copy was kept from a source of this name. Rejects if that can no longer be used. */
export async function findLastGood(client: () => KubeClient, source: ConfigSource): Promise<Config | undefined> {
  const text = await source.read().catch(() => '');
  if (source.isImplied) return undefined;
  const named = namespaceIn(source, text);
  for (const namespace of await likelyNamespaces(source, text, named)) {
    const reading = client().get<V1ConfigMap>(pathOf(CONFIG_MAP, namespace, LAST_GOOD_NAME));
    const allowed = await ifAllowed(reading.then((object): Record<string, string> => object?.data ?? {}));
    if (allowed?.origin === originOf(source)) {
      const config = source.parse(allowed.document ?? '');
      source.requireProviders(config);
      if (config.target.namespace === namespace) return config;
    }
    // A sound config whose namespace may be read has no typo there, so nothing is asked of the others.
    if (allowed && namespace === named) break;
  }
  return undefined;
}

function namespaceIn(source: ConfigSource, text: string): string | undefined {
  try {
    return text ? source.parse(text).target.namespace : undefined;
  } catch {
    return undefined;
  }
}

/** The config that would name the namespace may be unreadable. No other is searched: a team could plant a copy in its own. */
async function likelyNamespaces(source: ConfigSource, text: string, named: string | undefined): Promise<Set<string>> {
  const targetSection = text.split(/\btarget\W?:/)[1]?.split(/\b(?:providers|pools)\W?:/)[0] ?? '';
  const namespaces = [
    named,
    (await readFile(`${SERVICE_ACCOUNT}/namespace`, 'utf8').catch(() => '')).trim(),
    source.namespace,
    /\bnamespace\W+([a-z0-9-]+)/.exec(targetSection)?.[1],
    ...usualNamespaces().keys(),
  ];
  return new Set(namespaces.flatMap((namespace) => namespace || []));
}

/** A file goes by its name, since an upgrade may mount it elsewhere. */
function originOf({ origin }: ConfigSource): string {
  return origin.startsWith('configmap:') ? origin : basename(origin);
}
