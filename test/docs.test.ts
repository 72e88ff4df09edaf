// Keeps the manual complete.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { reasonsPage } from '../scripts/reasons-page.ts';
import { ALLOW_GITOPS, annotationFor } from '../src/config/annotations.ts';
import { ANNOTATABLE } from '../src/config/pool.ts';

const ROOT = join(import.meta.dirname, '..');
const read = (path: string) => readFileSync(join(ROOT, path), 'utf8');
const filesIn = (folder: string, ending: string) =>
  readdirSync(join(ROOT, folder), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith(ending))
    .map((name) => join(folder, name));
const missingFrom = (page: string, words: string[]) => words.filter((word) => !read(page).includes(`\`${word}\``));

function keysOf(schema: unknown): string[] {
  if (typeof schema !== 'object' || schema === null) return [];
  return [...Object.keys(schema['properties'] ?? {}), ...Object.values(schema).flatMap(keysOf)];
}
const { providers, ...rest } = JSON.parse(read('docs/config.schema.json')).properties;

test('every config key and annotation is described', () => {
  const annotations = [...Object.keys(ANNOTATABLE).map(annotationFor), ALLOW_GITOPS];
  const keys = keysOf({ properties: rest });
  expect(keys).toContain('aggregationLength');
  expect(missingFrom('docs/configuration.md', [...keys, ...annotations])).toEqual([]);
});

test.for(providers.additionalProperties.allOf.map(({ then }) => [then.properties.type.enum[0], then]))(
  'every key of the provider %s is on its page',
  ([type, schema]) => {
    // docs/configuration.md has the keys that all providers share.
    const keys = keysOf(schema).filter((key) => !['type', 'maxAddresses', 'allowCleartextToken'].includes(key));
    expect(missingFrom(`docs/providers/${type}.md`, keys)).toEqual([]);
  },
);

test('the list of reasons is current: if not, `npm run schema`', async () => {
  expect({ [join(ROOT, 'docs/reasons.md')]: read('docs/reasons.md') }).toEqual(await reasonsPage());
});

test('every link within the project leads somewhere', () => {
  const broken = ['README.md', 'SECURITY.md', 'examples/README.md', ...filesIn('docs', '.md')].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:|#)([^)#]+)/g)]
      .filter(([, link]) => !existsSync(join(ROOT, dirname(page), link!)))
      .map(([, link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
