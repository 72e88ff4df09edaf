import { expect, test } from 'vitest';
import { parseAddress } from '../../src/addresses/address.ts';
import { parseRange } from '../../src/addresses/range.ts';
import { csv } from '../../src/cli/usage.ts';
import { usageReport } from '../../src/commands/usage.ts';
import { emptyRecord } from '../../src/ledger/types.ts';
import type { Json } from '../support/api.ts';

function report(holders: Record<string, string>, price: number, namespace?: string, remembered: Json[] = []) {
  const services = Object.entries(holders).map(([id, address]) => {
    const [home, name] = id.split('/');
    return { namespace: home, name, held: [parseAddress(address)] };
  });
  const block = (cidr: string, more: Json = {}) => ({
    id: cidr,
    provider: 'paid',
    kind: 'ordered',
    state: 'active',
    size: 4,
    cidr: parseRange(cidr),
    ...more,
  });
  const blocks = [
    block('192.0.2.0/30'),
    block('192.0.2.4/30', { state: 'withdrawn' }),
    block('192.0.2.8/30', { kind: 'adopted' }),
  ];
  const input: Json = {
    observation: { services, listings: [{ pool: 'main', range: parseRange('10.0.0.0/24') }] },
    ledger: [{ ...emptyRecord('main'), blocks, remembered }],
    outline: { pools: [{ name: 'main', remember: 3_600_000 }], prices: [{ provider: 'paid', price }] },
  };
  return usageReport(input, namespace);
}

const HOLDERS = {
  'shop/web': '192.0.2.0',
  'shop/dns': '192.0.2.1',
  'mail/imap': '192.0.2.1',
  'mail/smtp': '192.0.2.1',
  'lab/adopted': '192.0.2.8',
  'lab/own': '10.0.0.1',
};

test('a shared address is paid once, and spare addresses have rows of their own', () => {
  const { rows, namespaces, spare, total } = report(HOLDERS, 1);
  expect(rows.map(({ service, block, monthlyCost }) => [service, block, monthlyCost])).toEqual([
    ['adopted', '192.0.2.8/30', null],
    ['own', null, null],
    ['imap', '192.0.2.0/30', 0.33],
    ['smtp', '192.0.2.0/30', 0.34],
    ['dns', '192.0.2.0/30', 0.33],
    ['web', '192.0.2.0/30', 1],
    [null, '192.0.2.0/30', 2],
    [null, '192.0.2.4/30', 4],
    [null, '192.0.2.8/30', null],
  ]);
  expect(namespaces).toEqual([
    { namespace: 'lab', addresses: 2, monthlyCost: null },
    { namespace: 'mail', addresses: 0.67, monthlyCost: 0.67 },
    { namespace: 'shop', addresses: 1.33, monthlyCost: 1.33 },
  ]);
  expect([spare, total]).toEqual([
    { addresses: 9, monthlyCost: 6 },
    { addresses: 13, monthlyCost: 8 },
  ]);
});

test.for([0, 0.005, 0.333, 3.6, 3.57, 19.99])('at a price of %d the total is the bill, to the cent', (price) => {
  expect(report(HOLDERS, price).total.monthlyCost).toBe((2 * Math.round(price * 4 * 100)) / 100);
});

test('one namespace pays the same share when it is shown alone', () => {
  expect(report(HOLDERS, 1, 'mail')).toMatchObject({ rows: [{}, {}], total: { monthlyCost: 0.67 } });
});

test('text stays text in a spreadsheet', () => {
  expect(csv([['=1+1', ' @sum', '-a', '007', '1e5', 'a,"b"', 'a;=b', '192.0.2.1', 'web', 3.6, null]])).toBe(
    `'=1+1,' @sum,'-a,'007,'1e5,"a,""b""","a;=b",192.0.2.1,web,3.6,\n`,
  );
});

test('an address that waits for a Service is charged to it, and not to the spare ones', () => {
  const note = (address: string, service: string, more: Json) => ({ address: parseAddress(address), service, ...more });
  const { rows, spare, total } = report({ 'shop/web': '192.0.2.0' }, 2, undefined, [
    note('192.0.2.0', 'shop/web', { by: 'reservation' }),
    note('192.0.2.1', 'dns/pihole', { by: 'reservation' }),
    note('192.0.2.2', 'lab/gone', { by: 'remember', since: 0 }),
    note('192.0.2.3', 'lab/asked', { requested: true, since: 0 }),
  ]);
  expect(rows.filter(({ service }) => service).map((row) => [row.service, row.heldBack, row.monthlyCost])).toEqual([
    ['pihole', { use: 'reserved', until: null }, 2],
    ['gone', { use: 'remembered', until: '1970-01-01T01:00:00.000Z' }, 2],
    ['web', undefined, 2],
  ]);
  expect([spare.monthlyCost, total.monthlyCost]).toEqual([10, 16]);
});
