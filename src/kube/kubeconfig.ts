// Finds the cluster and its credentials the way kubectl does.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { parse } from 'yaml';
import { messageOf, UsageError } from '../core/errors.ts';

/** There is no kubeconfig, and this process is not in a pod. A kubeconfig that is faulty is a plain UsageError. */
export class NoClusterError extends UsageError {}

export function loadKubeconfig(context: string | undefined): { config: KubeConfig; server: string } {
  const named = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const candidates = named.length > 0 ? named : [join(homedir(), '.kube', 'config')];
  const parts = candidates.filter((file) => existsSync(file)).map(readKubeconfig);
  const config = new KubeConfig();
  if (parts.length > 0) {
    // The first entry of a name wins, as in kubectl; the library's own merge refuses duplicates.
    config.loadFromOptions({
      clusters: parts.flatMap((part) => part.clusters),
      users: parts.flatMap((part) => part.users),
      contexts: parts.flatMap((part) => part.contexts),
      currentContext: parts.find((part) => part.currentContext)?.currentContext ?? '',
    });
  } else if (named.length === 0 && process.env.KUBERNETES_SERVICE_HOST) {
    config.loadFromCluster();
  } else {
    throw new NoClusterError(
      `no cluster is configured (not found: ${candidates.join(', ')}): set KUBECONFIG, or run in a pod with a ServiceAccount`,
    );
  }

  if (context !== undefined) config.setCurrentContext(context);
  const server = config.getCurrentCluster()?.server;
  if (server === undefined) {
    const problem = config.currentContext ? `no cluster for context "${config.currentContext}"` : 'no current context';
    const known = config.contexts.map(({ name }) => name).join(', ') || 'it has none';
    throw new UsageError(`the kubeconfig has ${problem}: choose a context with --context (${known})`);
  }
  if (!/^https?:\/\//.test(server) || !URL.canParse(server)) {
    throw new UsageError(`the server of context "${config.currentContext}" is no URL: write it as https://HOST:PORT`);
  }
  return { config, server };
}

function readKubeconfig(file: string): KubeConfig {
  try {
    const config = new KubeConfig();
    config.loadFromFile(file);
    // The library does not know kubectl's `tokenFile`, but has a provider that reads one.
    const raw = parse(readFileSync(file, 'utf8'), { logLevel: 'error' }) as {
      users?: { user?: { tokenFile?: string } }[];
    };
    config.users = config.users.map((user, index) => {
      const path = raw.users?.[index]?.user?.tokenFile;
      if (!path) return user;
      const authProvider = { name: 'tokenFile', config: { tokenFile: resolve(dirname(file), path) } };
      return { ...user, token: undefined, authProvider };
    });
    return config;
  } catch (error) {
    // A YAML error goes on to quote the file, credentials included.
    const cause = messageOf(error).replace(/\n.*/s, '');
    throw new UsageError(`cannot read the kubeconfig ${file}: ${cause}; check it with "kubectl config view"`);
  }
}
