// Generates the manual's lists of keys, reasons, metrics and rights from the code and the shipped roles.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { format } from 'prettier';
import { parseAllDocuments } from 'yaml';
import { ANNOTATABLE } from '../src/config/pool.ts';
import { REASON_GROUPS } from '../src/core/reasons.ts';
import type { ReasonGroup } from '../src/core/reasons/group.ts';
import { Metrics } from '../src/report/metrics.ts';
import { TARGET_TYPES } from '../src/targets/registry.ts';
import { configSchema, type JsonSchema } from './config-schema.ts';

const pathTo = (file: string) => fileURLToPath(new URL(`../${file}`, import.meta.url));
const code = (name: string) => `\`${name}\``;
const bullets = (items: string[]) => items.map((item) => `- ${item}`).join('\n');
const propertiesOf = (schema: JsonSchema) => (schema.properties ?? {}) as Record<string, JsonSchema>;

function keyList(schema: JsonSchema, shown: (key: string) => boolean, mark = (key: string) => code(key)): string {
  const items = Object.entries(propertiesOf(schema))
    .filter(([key]) => shown(key))
    .map(([key, each]) => {
      const preset = ['string', 'number', 'boolean'].includes(typeof each.default) && code(String(each.default));
      const note = schema.required?.includes(key) ? 'required' : preset;
      const inner = Object.keys(propertiesOf(each)).map(code).join(', ');
      return `${mark(key)}${note ? ` (${note})` : ''}: ${each.description}.${inner && ` Has ${inner}.`}`;
    });
  return bullets(items);
}

/** The keys that every type has come first, and then each type's own. */
function typedKeys(schema: JsonSchema, common: string[]): string[] {
  const types = schema.allOf!.map(({ then }) => then as JsonSchema);
  return [
    keyList(types[0]!, (key) => common.includes(key)),
    ...types.flatMap((type) => [
      `### ${String(propertiesOf(type).type!.enum![0])}`,
      keyList(type, (key) => key !== 'type' && !common.includes(key)),
    ]),
  ];
}

function keys(): string[] {
  const config = configSchema();
  const { target, providers, pools } = propertiesOf(config);
  return [
    '# Keys',
    'Defaults are in brackets. [Configuration](configuration.md) tells how they are read.',
    keyList(config, (key) => !['target', 'providers', 'pools'].includes(key)),
    '## Pools',
    'Items of `pools`. Those in bold are also annotations: `minFree` is `poolsync.io/min-free`.',
    keyList(
      pools!.items as JsonSchema,
      () => true,
      (key) => (key in ANNOTATABLE ? `**${code(key)}**` : code(key)),
    ),
    '## Target',
    'The keys of `target` depend on its `type`, by default the first below.',
    ...typedKeys(target!, []),
    '## Providers',
    '`providers` maps names to providers. The default `type` is the first below. All have:',
    ...typedKeys(providers!.additionalProperties as JsonSchema, [
      'maxAddresses',
      'pricePerAddress',
      'allowCleartextToken',
    ]),
  ];
}

function reasons(): string[] {
  const emphasis = { info: '_', warning: '', error: '**' };
  const itemsOf = (group: ReasonGroup) =>
    Object.entries(group).map(
      ([name, { severity, meaning }]) => `${emphasis[severity]}${code(name)}${emphasis[severity]}: ${meaning}`,
    );
  return [
    '# Reasons',
    'The message beside a reason names the objects and the fix. Those in **bold** fail `doctor`, and those in _italics_ raise no Event.',
    ...Object.entries(REASON_GROUPS).flatMap(([heading, group]) => [`## ${heading}`, bullets(itemsOf(group))]),
  ];
}

function metrics(): string[] {
  const all = new Metrics().registry.getMetricsAsArray() as { name: string; help: string; labelNames?: string[] }[];
  const items = all.map(
    ({ name, help, labelNames = [] }) =>
      `${code(labelNames.length ? `${name}{${labelNames.join()}}` : name)}: ${help}.`,
  );
  return [
    '# Metrics',
    'Only the leader reports on pools and Services. A series with a `cause`, `reason` or block `state` is absent at zero.',
    bullets(items.sort()),
  ];
}

interface Role {
  kind: string;
  metadata: { name: string };
  rules?: { resources: string[]; resourceNames?: string[]; verbs: string[] }[];
}

function rightsIn(folder: string): string {
  const roles = parseAllDocuments(readFileSync(pathTo(`manifests/${folder}/rbac.yaml`), 'utf8'));
  const byScope = new Map<string, string[]>();
  for (const { kind, metadata, rules = [] } of roles.map((each) => each.toJS() as Role)) {
    const scope = kind === 'ClusterRole' ? 'Cluster' : metadata.name.endsWith('kube-system') ? 'kube-system' : 'Target';
    for (const { resources, resourceNames, verbs } of rules) {
      const label = `${scope}, ${verbs.join('/')}`;
      const named = resources.map((each) => (resourceNames ? `${each} (${resourceNames.join(', ')})` : each));
      byScope.set(label, [...(byScope.get(label) ?? []), ...named]);
    }
  }
  return bullets([...byScope].map(([label, resources]) => `${label}: ${resources.join(', ')}`));
}

function rights(): string[] {
  return [
    '# Rights',
    '"Target" is `target.namespace`. [Stable addresses](stable-addresses.md) add patching Services. With kustomize, name another `target.configMap` in `rbac.yaml` too. [Security](../SECURITY.md) says what these allow.',
    rightsIn('base'),
    ...TARGET_TYPES.flatMap(({ type, title }) => [`## With ${title}`, rightsIn(type)]),
  ];
}

/** The text of each page, by its path. */
export async function referencePages(): Promise<Record<string, string>> {
  const pages = Object.entries({ keys, reasons, metrics, rights }).map(async ([name, paragraphs]) => {
    const text = ['<!-- Generated by `npm run schema`. -->', ...paragraphs()].join('\n\n');
    return [pathTo(`docs/${name}.md`), await format(text, { parser: 'markdown' })] as const;
  });
  return Object.fromEntries(await Promise.all(pages));
}
