// Where the config comes from: a file or a ConfigMap that is named, else the environment if that defines a provider,
// else the ConfigMap that is installed in the cluster.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { createReadStream } from 'node:fs';
import { text } from 'node:stream/consumers';
import { type Config, impliedDocument, readConfig } from './config.ts';
import { CONFIG_KEY, configKeyIn, readConfigFile } from './file.ts';
import { findInstalledConfig, type Found, ifReachable } from './installed.ts';
import { MAX_INPUT_BYTES } from '../schema/yaml.ts';
import { once } from '../core/collections.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import { type KubeClient, pathOf } from '../kube/client.ts';
import { CONFIG_MAP } from '../kube/cluster.ts';

export class ConfigSource {
  #location: string | undefined;
  #installed: Found | undefined;
  readonly #client: () => KubeClient;

  /** `client` is called only to find or read a ConfigMap. */
  constructor(location: string | undefined, client: () => KubeClient) {
    this.#location = location === '' ? undefined : location;
    this.#client = client;
  }

  /** Names it in messages. It may change with the first `read`. */
  get origin(): string {
    return nameOfFile(this.#location ?? 'the environment (no --config)');
  }

  /** Of its ConfigMap, if it is one. */
  get namespace(): string | undefined {
    return /^configmap:([^/]+)/.exec(this.origin)?.[1];
  }

  get isImplied(): boolean {
    return this.#location === undefined;
  }

  get isInstalled(): boolean {
    return this.#installed !== undefined;
  }

  /** For commands that may call providers. */
  async load(): Promise<Config> {
    const config = this.parse(await this.read());
    this.#requireTrust(config);
    return config;
  }

  /** For commands that cannot do without their providers. */
  async loadWithProviders(): Promise<Config> {
    const config = await this.load();
    this.requireProviders(config);
    return config;
  }

  async read(): Promise<string> {
    if (this.#location === undefined && this.parse('').providers.size === 0) await this.#findInstalled();
    if (this.#location === undefined) return '';
    return this.#location.startsWith('configmap:') ? this.#readConfigMap() : readUserFile(this.#location);
  }

  parse(source: string): Config {
    return this.#location === undefined
      ? readConfig(impliedDocument(process.env), this.origin, process.env)
      : readConfigFile(source, this.origin, process.env);
  }

  requireAnyProvider({ providers }: Config): void {
    if (providers.size === 0) {
      const fix =
        this.#location === undefined
          ? 'no ConfigMap poolsync was found, so pass --config FILE, or set POOLSYNC_CONFIG'
          : 'add one under `providers`';
      throw new UsageError(`${this.origin}: no provider is configured: ${fix}`);
    }
  }

  /** Throws a UsageError unless every provider can be called. */
  requireProviders(config: Config): void {
    this.requireAnyProvider(config);
    this.#requireTrust(config);
    for (const [name, { api }] of config.providers) {
      try {
        api?.requireCredentials();
      } catch (error) {
        throw new UsageError(`${this.origin}: providers.${name}: ${messageOf(error)}`);
      }
    }
  }

  async #findInstalled(): Promise<void> {
    this.#installed = await ifReachable(this.#client, findInstalledConfig);
    this.#location = this.#installed?.location;
  }

  #requireTrust({ providers }: Config): void {
    if (this.#installed?.isTrusted !== false || ![...providers.values()].some(({ api }) => api)) return;
    throw new UsageError(
      `${this.origin} says where credentials are sent, and nothing shows that an administrator installed it: if it is yours, pass --config ${this.origin}`,
    );
  }

  async #readConfigMap(): Promise<string> {
    const [, namespace, name] = /^configmap:([^/]+)\/([^/]+)$/.exec(this.origin) ?? [];
    if (!namespace || !name) throw new UsageError(`${this.origin}: write it as configmap:NAMESPACE/NAME`);
    const object = await this.#client().get<V1ConfigMap>(pathOf(CONFIG_MAP, namespace, name));
    if (!object)
      throw new UsageError(`${this.origin}: no such ConfigMap: create it with the config under the key ${CONFIG_KEY}`);
    const source = object.data?.[configKeyIn(object.data) ?? CONFIG_KEY];
    if (source === undefined) throw new UsageError(`${this.origin}: put the config under the key ${CONFIG_KEY}`);
    return source;
  }
}

export function nameOfFile(path: string): string {
  return path === '-' ? 'standard input' : path;
}

/** It can be read only once, and `run` reads its config again and again. */
const standardInput = once(() => text(limited(process.stdin)));

/** `-` is standard input. */
export async function readUserFile(path: string): Promise<string> {
  try {
    return await (path === '-' ? standardInput() : text(limited(createReadStream(path))));
  } catch (error) {
    throw new UsageError(`${nameOfFile(path)}: cannot be read: ${messageOf(error)}`);
  }
}

/** Stops just past the size limit, so that input which is too large, or endless, is refused without being read whole. */
async function* limited(input: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
  let size = 0;
  for await (const chunk of input) {
    yield chunk;
    size += chunk.length;
    if (size > MAX_INPUT_BYTES) return;
  }
}
