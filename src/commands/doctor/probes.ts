// What doctor asks the API server beyond what `run` does. Each answer may be withheld, which skips its check.
import type { V1Deployment, V1EndpointSlice } from '@kubernetes/client-node';
import { lookup } from 'node:dns/promises';
import type { Address } from '../../addresses/address.ts';
import type { Workload } from '../../kube/workloads.ts';
import { failed, type Finding, isUnseen, ok, skipped, type Unseen } from '../../core/finding.ts';
import type { Permission } from '../../kube/permissions.ts';
import { rightsFindings } from './rights.ts';
import { messageOf } from '../../core/errors.ts';
import { type KubeClient, pathOf } from '../../kube/client.ts';
import { type Kind, KubeError } from '../../kube/cluster.ts';
import type { Target } from '../../targets/contract.ts';
import { addressesIn } from '../../targets/service.ts';

const SERVICE_ACCOUNT: Kind = { apiVersion: 'v1', kind: 'ServiceAccount', plural: 'serviceaccounts' };
const ENDPOINT_SLICE: Kind = { apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', plural: 'endpointslices' };
const REVIEWS = '/apis/authorization.k8s.io/v1';

export async function attempt<T>(look: Promise<T>): Promise<T | Unseen> {
  try {
    return await look;
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    if (error.status !== 403) return { unseen: error.message, fix: 'Mend that, and run doctor again.' };
    const [what = ''] = error.message.split(': ');
    return { unseen: `Not checked: with its present rights, doctor ${what}.`, fix: 'Run doctor as a user who may.' };
  }
}

export function workloads(
  client: KubeClient,
  kind: 'Deployment' | 'DaemonSet',
  namespace: string,
): Promise<Workload[] | Unseen> {
  const read = ({ metadata, spec }: V1Deployment): Workload => ({
    name: metadata?.name ?? '',
    replicas: spec?.replicas ?? 1,
    containers: spec?.template.spec?.containers ?? [],
  });
  return attempt(client.list({ apiVersion: 'apps/v1', kind, plural: `${kind.toLowerCase()}s`, namespace, read }));
}

/** Discovery needs no rights. */
export async function checkCrds(client: KubeClient, { resources, type }: Target): Promise<Finding[]> {
  const custom = resources.filter(({ apiVersion }) => apiVersion.includes('/'));
  if (custom.length === 0) return [];
  const missing: string[] = [];
  for (const { apiVersion, plural, kind } of custom) {
    const served = await attempt(client.get<{ resources: { name: string }[] }>(`/apis/${apiVersion}`));
    if (isUnseen(served)) return [skipped('crds', served)];
    if (!served?.resources.some(({ name }) => name === plural)) missing.push(`${kind} (${apiVersion})`);
  }
  if (missing.length === 0) return [ok('crds', `${custom.map(({ kind }) => kind).join(', ')} are installed.`)];
  return [
    failed('crds', `No CRD serves ${missing.join(', ')}.`, `Install ${type} with its CRDs, or correct target.type.`),
  ];
}

/** Where the kubeconfig points, and where the API server says it is. */
export async function apiServerAddresses(client: KubeClient): Promise<{ addresses: readonly Address[]; gap?: Unseen }> {
  const host = new URL(client.server).hostname.replace(/^\[|\]$/g, '');
  // Behind a proxy, the name need not resolve here.
  const resolved = await lookup(host, { all: true }).catch(() => []);
  const slice = await attempt(client.get<V1EndpointSlice>(pathOf(ENDPOINT_SLICE, 'default', 'kubernetes')));
  const announced = isUnseen(slice) ? [] : (slice?.endpoints ?? []).flatMap(({ addresses }) => addresses);
  const addresses = addressesIn([...resolved.map(({ address }) => address), ...announced]);
  return { addresses, gap: isUnseen(slice) ? slice : undefined };
}

export interface Account {
  readonly namespace: string;
  readonly name: string;
}

/** Of `named`; else of the caller and, from a laptop, of the shipped ServiceAccount too. */
export async function checkRights(
  client: KubeClient,
  rights: readonly Permission[],
  named: Account | undefined,
  shipped: Account,
): Promise<Finding[]> {
  const account = named ?? shipped;
  const who = `ServiceAccount ${account.namespace}/${account.name}`;
  const caller = named ? undefined : await callerName(client);
  const own = caller === undefined ? [] : await review(client, rights, caller, undefined);
  if (caller?.startsWith('system:serviceaccount:')) return own;

  const object = await attempt(client.get(pathOf(SERVICE_ACCOUNT, account.namespace, account.name)));
  const hint = 'Install poolsync, or name the one that it runs as with --as NAMESPACE/NAME.';
  if (!object && named) return [failed('rights', `There is no ${who}.`, hint)];
  if (!object) return [...own, skipped('rights', { unseen: `Not checked: there is no ${who}.`, fix: hint })];
  if (isUnseen(object) && !named) return [...own, skipped('rights', object)];

  const user = `system:serviceaccount:${account.namespace}:${account.name}`;
  const groups = ['system:authenticated', 'system:serviceaccounts', `system:serviceaccounts:${account.namespace}`];
  const theirs = await review(client, rights, who, { user, groups });
  // The controller runs as that account, so what the caller lacks is no fault of the installation.
  const isSettled = theirs.every(({ status }) => status !== 'skipped');
  return [
    ...theirs,
    ...own.map((each): Finding => (isSettled && each.status === 'failed' ? { ...each, status: 'warning' } : each)),
  ];
}

async function callerName(client: KubeClient): Promise<string> {
  const reply = await attempt(
    client.post<{ status: { userInfo: { username: string } } }>(
      '/apis/authentication.k8s.io/v1/selfsubjectreviews',
      {},
    ),
  );
  if (isUnseen(reply)) return 'The current user';
  const { username } = reply.status.userInfo;
  return username.startsWith('system:') ? username : `User ${username}`;
}

async function review(
  client: KubeClient,
  rights: readonly Permission[],
  who: string,
  subject: { user: string; groups: string[] } | undefined,
): Promise<Finding[]> {
  const path = `${REVIEWS}/${subject ? '' : 'self'}subjectaccessreviews`;
  const ask = (resourceAttributes: Permission): Promise<{ status: { allowed: boolean } }> =>
    client.post(path, { spec: { ...subject, resourceAttributes } });
  const answers = await attempt(Promise.all(rights.map(ask)));
  if (isUnseen(answers)) return [skipped('rights', { ...answers, unseen: `${who}: ${answers.unseen}` })];
  return rightsFindings(
    who,
    rights.filter((_, index) => !answers[index]?.status.allowed),
  );
}

/** The version, or why the cluster cannot be used at all. */
export async function serverVersion(client: () => KubeClient): Promise<string | Finding> {
  try {
    return (await client().get<{ gitVersion: string }>('/version'))?.gitVersion ?? 'of an unknown version';
  } catch (error) {
    return failed(
      'kubernetes',
      messageOf(error),
      'Point KUBECONFIG or --context at a cluster that is up, with valid credentials.',
    );
  }
}
