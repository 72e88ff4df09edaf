// `poolsync init`: prints a config for the cluster as it is.
import { initialConfig, type InitRequest } from '../commands/init/init.ts';
import { type CommonOptions, setUp } from '../commands/inspection.ts';
import { remark } from './output.ts';

export async function init(options: CommonOptions & InitRequest): Promise<number> {
  const client = setUp(options).client();
  const { text, warnings } = await initialConfig((resource) => client.list(resource), options);
  process.stdout.write(text);
  // On a terminal they have just been shown, as comments.
  if (!process.stdout.isTTY) for (const warning of warnings) remark(warning);
  return 0;
}
