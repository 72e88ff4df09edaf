// `poolsync expose`: prints Services for a list of externalEndpoints.
import { text } from 'node:stream/consumers';
import { exposeEndpoints, type ExposeFlags } from '../commands/expose/expose.ts';
import { readUserFile } from '../config/source.ts';
import { MAX_INPUT_BYTES } from '../schema/yaml.ts';
import { remark } from './output.ts';

export async function expose(options: ExposeFlags, [file = '-']: string[]): Promise<number> {
  const { manifests, notes } = await (file === '-'
    ? exposeEndpoints(options, 'standard input', () => text(limited(process.stdin)))
    : exposeEndpoints(options, file, () => readUserFile(file)));
  for (const note of notes) remark(note);
  process.stdout.write(manifests);
  return 0;
}

/** Stops reading just past the size limit, so that endless input is refused too. */
async function* limited(input: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  let size = 0;
  for await (const chunk of input) {
    yield chunk;
    size += chunk.length;
    if (size > MAX_INPUT_BYTES) return;
  }
}
