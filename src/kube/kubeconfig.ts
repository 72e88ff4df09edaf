// Finds the cluster and the user the way kubectl does. The library's loader is not used: it refuses a file for an entry
// that nobody uses, an empty file and a name that two files share, and drops several of kubectl's keys.
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import * as z from 'zod';
import { messageOf, UsageError } from '../core/errors.ts';

/** There is no kubeconfig, and this process is not in a pod. A kubeconfig that is faulty is a plain UsageError. */
export class NoClusterError extends UsageError {}

export interface ClusterChoice {
  /** The one file to read, in place of those in KUBECONFIG. */
  readonly kubeconfig?: string;
  readonly context?: string;
}

/** To kubectl, null and the empty string are the same as no key. */
const optional = <T extends z.ZodType>(schema: T): z.ZodPreprocess<z.ZodOptional<T>> =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional());
const text = optional(z.coerce.string());
const texts = z.array(z.coerce.string());
// kubectl reads YAML 1.1, where `yes` and `on` are true.
const flag = optional(z.union([z.boolean(), z.stringbool()]));
const entries = optional(z.array(z.looseObject({ name: text }).nullable()));

const FILE = z.object({ 'current-context': text, clusters: entries, users: entries, contexts: entries });
const CONTEXT = z.object({ cluster: text, user: text });
const CLUSTER = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': flag,
  'tls-server-name': text,
  'proxy-url': text,
  extensions: entries,
});
const EXEC = z.object({
  command: z.string(),
  args: optional(texts),
  env: optional(z.array(z.object({ name: z.string(), value: text }))),
  apiVersion: text,
  installHint: text,
  interactiveMode: optional(z.enum(['Never', 'IfAvailable', 'Always'])),
  provideClusterInfo: flag,
});
const USER = z.object({
  token: text,
  tokenFile: text,
  'token-file': text,
  username: text,
  password: text,
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  'auth-provider': optional(z.looseObject({})),
  exec: optional(EXEC),
  as: text,
  'as-uid': text,
  'as-groups': optional(texts),
  'as-user-extra': optional(z.record(z.string(), texts)),
});

export type ClusterEntry = z.infer<typeof CLUSTER> & { readonly server: string };
export type UserEntry = z.infer<typeof USER>;
export type ExecEntry = z.infer<typeof EXEC>;

/** One context's entries, with absolute paths. */
export interface Login {
  /** Undefined for a pod's ServiceAccount. */
  readonly context: string | undefined;
  readonly cluster: ClusterEntry;
  readonly user: UserEntry;
}

type File = z.infer<typeof FILE> & { readonly path: string };

export const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

export function loadKubeconfig({ kubeconfig, context }: ClusterChoice): Login {
  const named = (process.env.KUBECONFIG ?? '').split(delimiter).filter(Boolean);
  const candidates = named.length > 0 ? named : [join(home(), '.kube', 'config')];
  const files = (kubeconfig ? [kubeconfig] : candidates.filter((path) => existsSync(path))).map(readFile);
  if (kubeconfig || files.some(({ clusters, contexts }) => clusters?.length || contexts?.length))
    return choose(files, context);
  // kubectl falls back even from a KUBECONFIG that is mistyped. That would spend money in the wrong cluster.
  if (named.length === 0 && process.env.KUBERNETES_SERVICE_HOST) return context ? choose([], context) : inCluster();
  throw new NoClusterError(
    `no cluster is configured (not found or empty: ${candidates.join(', ')}): set KUBECONFIG, or run in a pod with a ServiceAccount`,
  );
}

export function home(): string {
  try {
    return homedir();
  } catch {
    // A container may run as a user that its image does not know, and with no HOME.
    return '/';
  }
}

function inCluster(): Login {
  const { KUBERNETES_SERVICE_HOST: host = '', KUBERNETES_SERVICE_PORT: port = '443' } = process.env;
  const server = `https://${host.includes(':') ? `[${host}]` : host}:${port}`;
  return {
    context: undefined,
    cluster: { server, 'certificate-authority': `${SERVICE_ACCOUNT}/ca.crt` },
    user: { tokenFile: `${SERVICE_ACCOUNT}/token` },
  };
}

function choose(files: readonly File[], wanted: string | undefined): Login {
  const context = wanted || files.find((file) => file['current-context'])?.['current-context'];
  const names = context === undefined ? {} : find(files, 'context', context, CONTEXT).entry;
  const { entry: cluster, folder } = find(files, 'cluster', names.cluster, CLUSTER);
  if (cluster.server === undefined) {
    const problem = context ? `no cluster for context "${context}"` : 'no current context';
    const known = new Set(files.flatMap(({ contexts = [] }) => contexts.flatMap((entry) => entry?.name ?? [])));
    const choices = [...known].join(', ') || 'it has none';
    throw new UsageError(`the kubeconfig has ${problem}: choose a context with --context (${choices})`);
  }
  const server = cluster.server.includes('://') ? cluster.server : `http://${cluster.server}`;
  if (!/^https?:/i.test(server) || !URL.canParse(server))
    throw new UsageError(`the server of context "${context ?? ''}" is no URL: write it as https://HOST:PORT`);
  return {
    context: context ?? '',
    cluster: { ...cluster, server, 'certificate-authority': pathIn(folder, cluster['certificate-authority']) },
    user: withAbsolutePaths(find(files, 'user', names.user, USER)),
  };
}

function withAbsolutePaths({ entry: user, folder }: Found<UserEntry>): UserEntry {
  const { exec } = user;
  return {
    ...user,
    tokenFile: pathIn(folder, user.tokenFile ?? user['token-file']),
    'client-certificate': pathIn(folder, user['client-certificate']),
    'client-key': pathIn(folder, user['client-key']),
    // A bare name is looked up on the PATH.
    exec: exec && /[\\/]/.test(exec.command) ? { ...exec, command: resolve(folder, exec.command) } : exec,
  };
}

const pathIn = (folder: string, path: string | undefined): string | undefined => path && resolve(folder, path);

interface Found<T> {
  readonly entry: T;
  /** What its paths are relative to. */
  readonly folder: string;
}

/** The first entry of that name, or an empty one. Only entries that are used get checked. */
function find<T>(
  files: readonly File[],
  kind: 'context' | 'cluster' | 'user',
  name: string | undefined,
  schema: z.ZodType<T>,
): Found<T> {
  for (const { path, [`${kind}s` as const]: list } of files) {
    const found = list?.find((entry) => entry?.name === name);
    if (found) return { entry: check(schema, found[kind], path, `${kind} "${name ?? ''}"`), folder: dirname(path) };
  }
  return { entry: schema.parse({}), folder: '.' };
}

function readFile(path: string): File {
  let content: unknown;
  try {
    const bytes = readFileSync(path);
    // PowerShell's `>` writes UTF-16.
    const source = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(bytes);
    const [document] = parseAllDocuments(source, { merge: true, uniqueKeys: false, logLevel: 'error' });
    if (document?.errors[0]) throw document.errors[0];
    content = document?.toJS({ maxAliasCount: 10_000 });
  } catch (error) {
    // A YAML error goes on to quote the file, credentials included.
    throw unreadable(path, messageOf(error).replace(/:?\n.*/s, ''));
  }
  return { ...check(FILE, content, path, 'the file'), path };
}

function check<T>(schema: z.ZodType<T>, value: unknown, path: string, what: string): T {
  const result = schema.safeParse(value ?? {});
  if (result.success) return result.data;
  throw unreadable(path, `${what} has no valid ${result.error.issues[0]?.path.join('.') || 'form'}`);
}

function unreadable(path: string, cause: string): UsageError {
  return new UsageError(`cannot read the kubeconfig ${path}: ${cause}; check it with "kubectl config view"`);
}
