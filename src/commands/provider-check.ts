// `poolsync provider check`: finds the plug-in that is meant. It needs no cluster.
import { readConfig } from '../config/config.ts';
import type { ConfigSource } from '../config/source.ts';
import { UsageError } from '../core/errors.ts';
import { WebhookApi } from '../providers/webhook/api.ts';
import { type Check, prepareCheck } from '../providers/webhook/check/check.ts';
import { unknownName } from '../schema/values.ts';

/** `typed` is a URL, or a provider's name. Without it, the config must have one plug-in. Throws a UsageError. */
export async function prepareProviderCheck(source: ConfigSource, typed: string | undefined): Promise<Check> {
  const isUrl = typed?.includes('://');
  const { providers } = isUrl
    ? readConfig({ providers: { 'plug-in': { type: 'webhook', url: typed } } }, 'the URL', process.env)
    : await source.load();
  const plugIns = new Map(
    [...providers].flatMap(([name, { api }]) => (api instanceof WebhookApi ? [[name, api]] : [])),
  );
  const names = [...plugIns.keys()];
  if (names.length === 0)
    throw new UsageError(`${source.origin} has no provider of type webhook: add one, or give the plug-in's URL`);
  const name = isUrl || typed === undefined ? undefined : typed.trim();
  if (name === undefined && names.length > 1) throw new UsageError(`name the plug-in to check: ${names.join(', ')}`);
  const api = plugIns.get(name ?? (names[0] as string));
  if (!api) throw new UsageError(unknownName('plug-in', name ?? '', names));
  api.requireCredentials();
  return prepareCheck(api.client);
}
