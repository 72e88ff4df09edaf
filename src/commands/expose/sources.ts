// Finds where a file asks for addresses. The OpenStack operators have had three ways to say it, at any depth of `spec`.
import { keyPath, refuse } from '../../schema/validate.ts';
import { isMapping } from '../../schema/values.ts';

export interface Source {
  /** A list of `externalEndpoints`, RabbitMQ's single `externalEndpoint`, or the later `override.service`. */
  readonly form: 'list' | 'single' | 'override';
  readonly path: string[];
  readonly value: unknown;
}

export function sourcesIn(document: unknown): Source[] {
  if (Array.isArray(document)) return [{ form: 'list', path: [], value: document }];
  if (!isMapping(document)) return [];
  return [...sourcesAt(document, []), ...sourcesBelow(document.spec, ['spec'], [])];
}

function sourcesAt({ externalEndpoints, externalEndpoint, override }: Record<string, unknown>, at: string[]): Source[] {
  const service = isMapping(override) ? override.service : undefined;
  const found: Source[] = [
    { form: 'list', path: [...at, 'externalEndpoints'], value: externalEndpoints },
    { form: 'single', path: [...at, 'externalEndpoint'], value: externalEndpoint },
    { form: 'override', path: [...at, 'override', 'service'], value: loadBalancersIn(service)[0] && service },
  ];
  return found.filter(({ value }) => value !== undefined);
}

/** A YAML alias can lead back to one of the `ancestors`. */
function sourcesBelow(value: unknown, at: string[], ancestors: readonly unknown[]): Source[] {
  if (!isMapping(value) || ancestors.includes(value)) return [];
  const below = Object.entries(value).flatMap(([key, each]) => sourcesBelow(each, [...at, key], [...ancestors, value]));
  return [...sourcesAt(value, at), ...below];
}

/** `override.service` is one Service, without an `endpoint`, or has one under the name of each endpoint. */
export function loadBalancersIn(override: unknown): { endpoint?: string; service: Record<string, unknown> }[] {
  if (!isMapping(override)) return [];
  const services = 'spec' in override ? [[undefined, override] as const] : Object.entries(override);
  return services.flatMap(([endpoint, service]) =>
    isMapping(service) && isMapping(service.spec) && /^\s*LoadBalancer\s*$/i.test(String(service.spec.type))
      ? { endpoint, service }
      : [],
  );
}

/**
 * The one that `--name` means. In an OpenStackControlPlane, its first word is the service. Further words choose among
 * that service's parts, as in nova-metadata or rabbitmq-cell1. Throws a UsageError.
 */
export function pickSource(sources: readonly Source[], name: string, origin: string): Source {
  const [service, ...words] = name.split('-');
  const ofService = sources.filter(({ path }) => !path[2]?.match(/^templates?$/) || path[1] === service);
  const narrowings = [
    ofService,
    ofService.filter(({ path }) => path[1] === service),
    ofService.filter(({ path }) => path[2] === 'templates' && path[3] === name),
    ofService.filter(({ path }) => words.every((word) => keyPath(path).toLowerCase().includes(word))),
  ];
  const [picked] = narrowings.find(({ length }) => length === 1) ?? [];
  if (picked) return picked;
  const paths = (ofService.length > 0 ? ofService : sources).map(({ path }) => keyPath(path)).join(', ');
  const message =
    sources.length === 0
      ? 'holds no endpoints: write a list, alone or under externalEndpoints, or pass the resource of an OpenStack operator'
      : ofService.length === 0
        ? `holds no endpoints for --name ${name}, only ${paths}: give the name of one of those services`
        : `holds several sets of endpoints for --name ${name} (${paths}): keep one, or add a word of its path to the name, as in nova-metadata`;
  return refuse(origin, [{ path: [], message }]);
}
