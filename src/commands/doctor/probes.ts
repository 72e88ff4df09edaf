// What doctor reads from the API server beyond what `run` does. A read that fails only skips the check that needs it.
import type { V1EndpointSlice } from '@kubernetes/client-node';
import { lookup } from 'node:dns/promises';
import type { Address } from '../../addresses/address.ts';
import { messageOf } from '../../core/errors.ts';
import { failed, type Finding, skipped } from '../../core/finding.ts';
import { listOnce } from '../../kube/cache.ts';
import { type KubeClient, pathOf } from '../../kube/client.ts';
import { ENDPOINT_SLICE, KubeError, type Resource, unlessAnswered } from '../../kube/cluster.ts';
import { may } from '../../kube/permissions.ts';
import type { CheckContext } from '../../targets/contract.ts';
import { readAddressList } from '../../targets/service-limits.ts';

export const REVIEWS = '/apis/authorization.k8s.io/v1';

/** Takes the place of something that doctor could not read, and says why. */
export class Unavailable {
  readonly message: string;
  readonly fix: string;

  constructor(message: string, fix: string) {
    this.message = message;
    this.fix = fix;
  }
}

/** Resolves to the result of a request, or to Unavailable if the API server refuses it or does not answer. */
export async function attempt<T>(request: Promise<T>): Promise<T | Unavailable> {
  try {
    return await request;
  } catch (error) {
    if (!(error instanceof KubeError)) throw error;
    if (error.status !== 403 || error.operation === undefined)
      return new Unavailable(error.message, 'Mend that, and run doctor again.');
    return new Unavailable(
      `Not checked: with its present rights, doctor cannot ${error.operation}.`,
      'Run doctor as a user who may.',
    );
  }
}

/** Asks first, so that a caller without the right leaves no refused request in the audit log. A kind that is not served has no objects. */
export async function listIfAllowed<T>(client: KubeClient, resource: Resource<T>): Promise<T[] | Unavailable> {
  const { plural, namespace } = resource;
  const list = async (): Promise<T[]> => {
    const spec = { resourceAttributes: may(['list'], resource, namespace)[0] };
    const review = await client.post<{ status: { allowed: boolean } }>(`${REVIEWS}/selfsubjectaccessreviews`, { spec });
    const operation = `list ${plural}${namespace ? ` in ${namespace}` : ''}`;
    if (!review.status.allowed) throw new KubeError('forbidden', 403, undefined, operation);
    return (await unlessAnswered([404], client.list(resource))) ?? [];
  };
  return attempt(list());
}

/** The API server's addresses, by the kubeconfig and by its EndpointSlice. `gap` is set if the latter cannot be read. */
export async function apiServerAddresses(
  client: KubeClient,
): Promise<{ addresses: readonly Address[]; gap?: Unavailable }> {
  const host = new URL(client.server).hostname.replace(/^\[|\]$/g, '');
  // Behind a proxy, the server's name need not resolve here.
  const resolved = await lookup(host, { all: true }).catch(() => []);
  const slice = await attempt(client.get<V1EndpointSlice>(pathOf(ENDPOINT_SLICE, 'default', 'kubernetes')));
  const announced = slice instanceof Unavailable ? [] : (slice?.endpoints ?? []).flatMap(({ addresses }) => addresses);
  const addresses = [...resolved.map(({ address }) => address), ...announced].flatMap(
    (text) => readAddressList(text).addresses,
  );
  return { addresses, gap: slice instanceof Unavailable ? slice : undefined };
}

/** The target's check that reads more than `run` does. */
export async function runProbe(client: KubeClient, context: CheckContext): Promise<Finding[]> {
  const { probe, type } = context.target;
  const probed = await attempt(listOnce(client, probe.resources));
  return probed instanceof Unavailable ? [skipped(type, probed)] : probe.check(context, probed);
}

/** The API server's version, or a finding that says why the cluster cannot be used at all. */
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
