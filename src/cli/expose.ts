// `poolsync expose`: prints Services for a list of externalEndpoints. It needs no cluster and no config.
import { text } from 'node:stream/consumers';
import { keyPath, refuse, validate } from '../schema/validate.ts';
import { choice } from '../schema/values.ts';
import { MAX_INPUT_BYTES, parseYaml } from '../schema/yaml.ts';
import { portClashes, readEndpoints } from '../commands/expose/endpoints.ts';
import { DIALECTS, serviceFor, toManifest } from '../commands/expose/services.ts';
import { readWorkload } from '../commands/expose/workload.ts';
import { readUserFile } from '../config/source.ts';
import type { ExposeOptions } from './options.ts';
import { remark } from './output.ts';

export async function expose(options: ExposeOptions, operands: string[]): Promise<number> {
  const workload = readWorkload(options);
  const dialect = DIALECTS[validate(choice('metallb', 'kube-vip'), options.target ?? 'metallb', '--target')];
  const [file = '-'] = operands;
  const origin = file === '-' ? 'standard input' : file;
  const source = await (file === '-' ? text(limited(process.stdin)) : readUserFile(file));
  const { endpoints, replaced } = readEndpoints(parseYaml(source, origin), origin);

  const mistakes = [
    ...endpoints
      .filter(({ pool }) => dialect.namesPool && pool === undefined)
      .map(({ path }) => ({ path: [...path, 'ipAddressPool'], message: "is missing: add the pool's name" })),
    ...portClashes(endpoints, `${workload.port}/${workload.protocol}`),
  ];
  if (mistakes.length > 0) refuse(origin, mistakes);

  const note = (path: PropertyKey[], message: string): void => remark(`${origin}: ${keyPath(path)}: ${message}`);
  for (const { path, name } of replaced) note(path, `is left out, because ${name} is listed again further down`);
  for (const { path, pool, addresses } of endpoints) {
    if (dialect.namesPool || pool === undefined || addresses.length > 0) continue;
    note(path, "ipAddressPool and sharedIP have no effect: kube-vip goes by the Service's namespace");
  }
  process.stdout.write(endpoints.map((endpoint) => toManifest(serviceFor(endpoint, workload, dialect))).join(''));
  return 0;
}

/** Stops just past the limit, so that endless input is refused too. */
async function* limited(input: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  let size = 0;
  for await (const chunk of input) {
    yield chunk;
    size += chunk.length;
    if (size > MAX_INPUT_BYTES) return;
  }
}
