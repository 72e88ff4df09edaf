// `poolsync expose`: prints Services for a list of externalEndpoints.
import { exposeEndpoints, type ExposeFlags } from '../commands/expose/expose.ts';
import { nameOfFile, readUserFile } from '../config/source.ts';
import { remark } from './output.ts';

export async function expose(options: ExposeFlags, [file = '-']: string[]): Promise<number> {
  const { manifests, notes } = await exposeEndpoints(options, nameOfFile(file), () => readUserFile(file));
  for (const note of notes) remark(note);
  process.stdout.write(manifests);
  return 0;
}
