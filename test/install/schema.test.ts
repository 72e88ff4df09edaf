import { Ajv } from 'ajv';
import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import schema from '../../docs/config.schema.json' with { type: 'json' };
import { chartFiles } from '../../scripts/chart-files.ts';
import { schemaFiles } from '../../scripts/config-schema.ts';
import { readConfig } from '../../src/config/config.ts';
import { repositoryPath } from '../support/manifests.ts';

const validate = new Ajv({ strictTypes: false }).compile(schema);
const errorsIn = (document: unknown) => (validate(document) ? [] : validate.errors);
const filesIn = (folder: string, pattern: RegExp) =>
  readdirSync(repositoryPath(folder), { recursive: true, encoding: 'utf8' })
    .filter((file) => pattern.test(file))
    .map((file) => `${folder}/${file}`);

test('the generated files are current: if not, `npm run schema`', async () => {
  for (const [path, text] of Object.entries({ ...(await schemaFiles()), ...chartFiles() }))
    expect(readFileSync(path, 'utf8')).toBe(text);
});

test.each([
  ['examples', /poolsync[\w.-]*\.yaml$/],
  ['manifests', /^[\w-]+\/config\.yaml$/],
])('it accepts every config in %s', (folder, pattern) => {
  const files = filesIn(folder, pattern);
  expect(files.length).toBeGreaterThan(1);
  for (const file of files) expect(errorsIn(parse(readFileSync(repositoryPath(file), 'utf8'))), file).toEqual([]);
});

const lan = { ranges: '192.0.2.0/24' };
const withPool = (pool: object) => ({ providers: { lan }, pools: [{ name: 'a', provider: 'lan', ...pool }] });

test.each([
  {},
  { target: { namespace: 'lb' }, listen: 9150 },
  { target: { type: 'kube-vip', configMap: 'ranges' } },
  { providers: { metal: { type: 'equinix-metal' } } },
  withPool({ releaseAfter: 0, keep: '192.0.2.1', labels: { tier: 1 } }),
])('like the validator, it accepts %j', (document) => {
  readConfig(document, 'test', {});
  expect(errorsIn(document)).toEqual([]);
});

test.each([
  { pool: [] },
  { target: { configMap: 'ranges' } },
  { providers: { lan: { type: 'static' } } },
  { providers: { lan: { type: 'dhcp' } } },
  { providers: { ipam: { type: 'netbox', parents: ['192.0.2.0/24'] } } },
  withPool({ name: undefined }),
  withPool({ provider: undefined }),
  withPool({ minfree: 1 }),
  withPool({ minFree: -1 }),
  withPool({ advertise: 'arp' }),
])('like the validator, it refuses %j', (document) => {
  expect(() => readConfig(document, 'test', {})).toThrow();
  expect(errorsIn(document)).not.toEqual([]);
});
