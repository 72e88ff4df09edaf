import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import type { Json } from '../support/api.ts';
import { repositoryPath } from '../support/manifests.ts';

const read = (file: string) => readFileSync(repositoryPath(`manifests/helm/poolsync/${file}`), 'utf8');

const namesIn = ({ properties }: Json): string[] =>
  Object.entries<Json>(properties).flatMap(([name, schema]) =>
    schema.properties && name !== 'config' ? namesIn(schema).map((inner) => `${name}.${inner}`) : [name],
  );

test("the chart's README lists every value that its schema accepts, with the default of values.yaml", () => {
  const rows = [...read('README.md').matchAll(/^\| `([\w.]+)` +\| (.+?) +\|/gm)];
  expect(rows.map(([, name]) => name).sort()).toEqual(namesIn(JSON.parse(read('values.schema.json'))).sort());
  const values = parse(read('values.yaml'));
  for (const [, name, stated] of rows) {
    const value = name!.split('.').reduce((parent, key) => parent[key], values);
    if (stated === 'see values.yaml') expect(value, name).toBeDefined();
    else expect(stated, name).toBe(value === undefined ? 'unset' : `\`${JSON.stringify(value)}\``);
  }
});
