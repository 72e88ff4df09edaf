// Finds the config in a file as people keep it: alone, beside manifests, inside its ConfigMap's manifest, or in the
// chart's values.
import { UsageError } from '../core/errors.ts';
import type { Environment } from '../providers/contract.ts';
import { type KeyPath, withLines } from '../schema/validate.ts';
import { isMapping } from '../schema/values.ts';
import { onlyDocument, parseDocuments, type YamlDocument } from '../schema/yaml.ts';
import { type Config, readConfig } from './config.ts';

export const CONFIG_KEY = 'config.yaml';

/** The key of a ConfigMap's data that holds the config. */
export function configKeyIn(data: object): string | undefined {
  const keys = Object.keys(data);
  return keys.length === 1 ? keys[0] : keys.find((key) => key === CONFIG_KEY);
}

/** Throws a UsageError with every mistake and its line. */
export function readConfigFile(text: string, origin: string, environment: Environment): Config {
  const document = findConfig(parseDocuments(text, origin), origin);
  return withLines(document, () => readConfig(document?.value, origin, environment));
}

function findConfig(documents: readonly YamlDocument[], origin: string): YamlDocument | undefined {
  const plain = documents.filter(({ value }) => !isMapping(value) || !('apiVersion' in value && 'kind' in value));
  if (plain.length > 0 || documents.length === 0) return outOfValues(onlyDocument(plain, origin));

  const candidates = documents.flatMap((document) =>
    configMapsIn(document.value, []).map((configMap) => ({ document, ...configMap })),
  );
  // An install's manifests hold other ConfigMaps too, such as kube-vip's.
  const keyed = candidates.filter(({ path }) => path.at(-1) === CONFIG_KEY);
  const named = keyed.filter(({ name }) => typeof name === 'string' && name.includes('poolsync'));
  const [found, second] = [named, keyed, candidates].find(({ length }) => length > 0) ?? [];
  if (!found || second) {
    const what = found ? 'several ConfigMaps that could be the config' : 'manifests, but no config';
    throw new UsageError(`${origin}: holds ${what}: give it one ConfigMap poolsync with the key ${CONFIG_KEY}`);
  }
  return onlyDocument(found.document.embedded(found.path), origin);
}

/** A config has no key `config`. The chart's other values are Helm's to check. */
function outOfValues(document: YamlDocument | undefined): YamlDocument | undefined {
  const values = document?.value;
  if (!document || !isMapping(values) || !('config' in values)) return document;
  // With such a key beside it, `config` is a slip, and reading only that would drop pools without a word.
  if (['target', 'providers', 'pools'].some((key) => key in values)) return document;
  return {
    value: values.config,
    lineOf: (path) => document.lineOf(['config', ...path]),
    embedded: (path) => document.embedded(['config', ...path]),
  };
}

/** `path` leads to the text. `kubectl get -o yaml` may wrap objects in a List. */
function configMapsIn(object: unknown, at: KeyPath): { name: unknown; path: KeyPath }[] {
  if (!isMapping(object)) return [];
  const { kind, items, data, metadata } = object;
  if (Array.isArray(items)) return items.flatMap((item, index) => configMapsIn(item, [...at, 'items', index]));
  const key = kind === 'ConfigMap' && isMapping(data) ? configKeyIn(data) : undefined;
  return key === undefined ? [] : [{ name: isMapping(metadata) && metadata.name, path: [...at, 'data', key] }];
}
