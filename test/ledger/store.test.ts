import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseRange } from '../../src/addresses/range.ts';
import { decodeLedger, encodeLedger } from '../../src/ledger/codec.ts';
import { ledgerResource, ledgerWrite } from '../../src/ledger/store.ts';
import { emptyRecord, LEDGER_CAPACITY } from '../../src/ledger/types.ts';

// What released versions have stored. This file is never edited: a new format gets a file of its own.
const PLACE = { namespace: 'system', home: 'ConfigMap kubevip' };
const VERSION_1 = readFileSync(new URL('ledger-v1.json', import.meta.url), 'utf8');
const VERSION_2 = readFileSync(new URL('ledger-v2.json', import.meta.url), 'utf8');
const stored = (text: string) =>
  ledgerResource(PLACE).read(
    { metadata: { uid: 'u', resourceVersion: '7' }, data: { 'ledger.json': text } },
    undefined,
    0,
  );

test('format 1 opens', () => {
  const ledger = decodeLedger(VERSION_1);
  expect(ledger[1]!.blocks[0]).toEqual({
    id: 'a1',
    provider: 'metal',
    source: 'https://api.equinix.com/metal/v1/projects/0b5c',
    kind: 'ordered',
    state: 'active',
    since: Date.UTC(2026, 0, 1),
    family: 4,
    size: 8,
    cidr: parseRange('198.51.100.8/29'),
    usable: [parseRange('198.51.100.10-198.51.100.14')],
    order: '0123456789abcdef',
  });
});

test('format 2 opens', () => {
  const [listing, draining] = decodeLedger(VERSION_2);
  expect(listing!.addresses).toEqual([parseRange('203.0.113.10-203.0.113.12')]);
  expect(draining!.blocks[0]!.state).toBe('draining');
});

/** What the releases themselves wrote. */
const RECORDED = ['0.1.0-format-1', '0.2.0-format-2'].flatMap((release) =>
  ['metallb', 'kube-vip'].map((target): string => {
    const { objects } = parse(
      readFileSync(new URL(`../upgrade/fixtures/${release}/${target}.yaml`, import.meta.url), 'utf8'),
    );
    return objects.find(({ metadata }) => metadata.name === 'poolsync-ledger').data['ledger.json'];
  }),
);

test.for([VERSION_1, VERSION_2, ...RECORDED])(
  'old ledger %# is written as format 3, and loses only `trouble`',
  (text) => {
    const old = JSON.parse(text);
    const pools = old.pools.map((pool) => ({ ...pool, trouble: undefined }));
    const written = encodeLedger(decodeLedger(text));
    expect(JSON.parse(written)).toEqual({ ...old, version: 3, pools });
    expect(decodeLedger(written)).toEqual(decodeLedger(text));
  },
);

test('it is written only when it differs, and only over the version that was read', () => {
  const ledger = decodeLedger(VERSION_1);
  expect(ledgerWrite(PLACE, stored(VERSION_1), ledger)).toBeUndefined();
  expect(ledgerWrite(PLACE, undefined, [])).toBeUndefined();
  expect(ledgerWrite(PLACE, undefined, ledger)).toMatchObject({ verb: 'create' });
  expect(ledgerWrite(PLACE, stored(VERSION_1), [])).toMatchObject({ body: { metadata: { resourceVersion: '7' } } });
});

test.for([
  ['from a newer poolsync', '{"version":4}'],
  ['is corrupt', ''],
  ['is corrupt', VERSION_1.slice(0, 200)],
  ['pools[0].entries[0]: is no address range', VERSION_1.replace('"192.0.2.0/30"', '"192.0.2.0/33"')],
  ['origin 2 is not listed', VERSION_1.replace('"origin": 1', '"origin": 2')],
])('one that says "%s" is never overwritten', ([fault, text]) => {
  expect(stored(text).fault!.message).toContain(fault);
  expect(() => ledgerWrite(PLACE, stored(text), [])).toThrow(fault);
});

test('a full ledger of the longest records fits in a ConfigMap', () => {
  const [sample] = decodeLedger(VERSION_1)[1]!.blocks;
  const withGateway = {
    cidr: parseRange('203.113.113.128/29'),
    usable: [parseRange('203.113.113.130-203.113.113.134')],
  };
  const ipv6 = parseRange('2001:db8f:1111:2222:3333:4444:5555:6664/126');
  for (const addresses of [withGateway, { cidr: ipv6, usable: [ipv6] }]) {
    const block = {
      ...sample,
      ...addresses,
      id: crypto.randomUUID(),
      state: 'unattached',
      size: 65_536,
      timer: sample!.since,
    };
    const book = {
      ...emptyRecord('a'),
      blocks: Array(LEDGER_CAPACITY).fill(block),
      entries: Array(LEDGER_CAPACITY).fill(block.usable[0]),
    };
    expect(encodeLedger([book]).length).toBeLessThan(0.85 * 2 ** 20);
  }
});
