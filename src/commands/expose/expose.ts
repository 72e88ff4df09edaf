// What `poolsync expose` makes of a list of externalEndpoints. It needs no cluster and no config.
import { keyPath, refuse, validate, withLines } from '../../schema/validate.ts';
import { choice } from '../../schema/values.ts';
import { onlyDocument, parseDocuments } from '../../schema/yaml.ts';
import type { TargetType } from '../../targets/contract.ts';
import { TARGET_TYPES } from '../../targets/registry.ts';
import { hasEndpoints, portClashes, readEndpoints } from './endpoints.ts';
import { serviceFor, toManifest } from './services.ts';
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
  const { title, dialect } = readTargetFlag(options.target);
  const lists = parseDocuments(await read(), origin).filter(({ value }) => hasEndpoints(value));
  const document = onlyDocument(lists, origin);
  const { endpoints, replaced } = withLines(document, () => readEndpoints(document?.value, origin));

  const errors = [
    ...endpoints
      .filter(({ pool }) => dialect.namesPool && pool === undefined)
      .map(({ path }) => ({ path: [...path, 'ipAddressPool'], message: "is missing: add the pool's name" })),
    ...portClashes(endpoints, `${workload.port}/${workload.protocol}`),
  ];
  if (errors.length > 0) withLines(document, () => refuse(origin, errors));

  const note = (path: PropertyKey[], message: string): string => `${origin}: ${keyPath(path)}: ${message}`;
  const notes = [
    ...replaced.map(({ path, name }) => note(path, `is left out, because ${name} is listed again further down`)),
    ...endpoints
      .filter(({ pool, addresses }) => !dialect.namesPool && pool !== undefined && addresses.length === 0)
      .map(({ path }) =>
        note(path, `ipAddressPool and sharedIP have no effect: ${title} goes by the Service's namespace`),
      ),
  ];
  return {
    manifests: endpoints.map((endpoint) => toManifest(serviceFor(endpoint, workload, dialect))).join(''),
    notes,
  };
}

/** The target that `--target` names, or the default one. */
function readTargetFlag(typed: string | undefined): TargetType {
  const names = TARGET_TYPES.map(({ type }) => type) as [string, ...string[]];
  const name = validate(choice(...names), typed ?? names[0], '--target');
  return TARGET_TYPES[names.indexOf(name)] as TargetType;
}
