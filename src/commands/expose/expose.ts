// What `poolsync expose` makes of a list of externalEndpoints. It needs no cluster and no config.
import { keyPath, refuse, withLines } from '../../schema/validate.ts';
import { onlyDocument, parseDocuments } from '../../schema/yaml.ts';
import { targetNamed } from '../../targets/registry.ts';
import { portClashes, readEndpoints } from './endpoints.ts';
import { serviceFor, toManifest } from './services.ts';
import { pickSource, sourcesIn } from './sources.ts';
import { readWorkload, type WorkloadFlags } from './workload.ts';

export interface ExposeFlags extends WorkloadFlags {
  readonly target?: string;
}

/**
 * Returns the Services as YAML, and notes on the entries that have no effect. Throws a UsageError.
 * `read` is called only once the flags are valid, so that a bad flag is reported without waiting for standard input.
 */
export async function exposeEndpoints(
  options: ExposeFlags,
  origin: string,
  read: () => Promise<string>,
): Promise<{ manifests: string; notes: string[] }> {
  const workload = readWorkload(options);
  const { title, dialect } = targetNamed(options.target);
  // Other documents in the file, such as a Secret, are none of our business.
  const candidates = parseDocuments(await read(), origin).filter(({ value }) => sourcesIn(value).length > 0);
  const document = onlyDocument(candidates, origin);
  const source = pickSource(sourcesIn(document?.value), workload.name, origin);
  const { endpoints, replaced } = withLines(document, () => readEndpoints(source, origin, dialect.namesPool));
  const errors = portClashes(endpoints, `${workload.port}/${workload.protocol}`);
  if (errors.length > 0) withLines(document, () => refuse(origin, errors));

  const note = (path: PropertyKey[], message: string): string => `${origin}: ${keyPath(path)}: ${message}`;
  const sharesByKey = Object.values(dialect.annotations({ sharingKey: 'any' })).some(Boolean);
  const unheeded = sharesByKey ? 'ipAddressPool has' : 'ipAddressPool and sharedIP have';
  const notes = [
    ...replaced.map(({ path, name = 'it' }) => note(path, `is left out, because ${name} is listed again further down`)),
    ...endpoints.flatMap(({ path, ignored }) => ignored.map((key) => note(path, `${key} is left out`))),
    ...endpoints
      .filter(({ pool, addresses }) => !dialect.namesPool && pool !== undefined && addresses.length === 0)
      .map(({ path }) => note(path, `${unheeded} no effect: on ${title}, a Service does not choose its pool`)),
  ];
  return {
    manifests: endpoints.map((endpoint) => toManifest(serviceFor(endpoint, workload, dialect))).join(''),
    notes,
  };
}
