// What was paid for stays on the books, whatever a provider says. The bill is the vendor's own list of blocks.
import { describe, expect, test, vi } from 'vitest';
import { formatAddress } from '../../src/addresses/address.ts';
import { formatRange, sizeOf } from '../../src/addresses/range.ts';
import type { ProviderApi } from '../../src/providers/contract.ts';
import { handedTo } from '../../src/providers/order-id.ts';
import { WebhookApi } from '../../src/providers/webhook/api.ts';
import { type Lie, Liar } from '../simulation/liar.ts';
import { CLUSTER_ID } from '../simulation/stage.ts';
import type { Json } from '../support/api.ts';
import { Site } from './site.ts';

const PAID = { provider: 'paid', releaseAfter: '5s' };

class Shop extends Site {
  readonly liar = new Liar(this.vendor);
  /** Turns the one provider of a Site into others. */
  providers = (paid: Json): Json => ({ paid: { ...paid, isPlugIn: true, api: this.liar.inFrontOf(paid.api) } });
  /** By pool, in place of `paid`. */
  providerOf: Record<string, string> = {};

  constructor(lie?: Lie) {
    super('metallb');
    this.liar.lie = lie;
  }

  override config(api: ProviderApi) {
    const config = super.config(api);
    const pools = config.pools.map((pool) => ({ ...pool, provider: this.providerOf[pool.name] ?? pool.provider }));
    const providers = [...config.providers].filter(([name]) => name !== 'paid');
    return {
      ...config,
      pools,
      providers: new Map([...providers, ...Object.entries<Json>(this.providers(config.providers.get('paid')))]),
    };
  }

  get bill() {
    return [...this.vendor.blocks.values()].reduce((sum, { cidr }) => sum + Number(sizeOf(cidr!)), 0);
  }

  get records() {
    return this.ledger().flatMap(({ blocks }) => blocks);
  }

  names(pattern: RegExp) {
    expect(this.problems).toContainEqual(expect.stringMatching(pattern));
  }
}

const inPool = (pool: string) => ({ annotations: { 'metallb.io/address-pool': pool } });

describe('a plug-in that gets the owner wrong', () => {
  test.for<Lie>(['stores no owner', 'stores a default pool', 'answers with no owner', 'answers with another owner'])(
    'sells one block when it %s, across restarts and for all its pools, until it is mended',
    async (lie) => {
      const shop = new Shop(lie);
      shop.vendor.listLagMs = 30_000;
      await shop.configure({ ...PAID, minFree: 1 });
      for (let restart = 0; restart < 2; restart++) {
        await shop.pass(150);
        await shop.configure([
          { ...PAID, minFree: 1 },
          { ...PAID, name: 'second', minFree: 1 },
        ]);
      }
      expect([shop.bill, shop.listed]).toEqual([4, []]);
      shop.names(/^BlockRejected: Block block-1 .* does not have the owner/);

      shop.liar.mend();
      await shop.pass(70);
      expect([shop.bill, shop.listed.length, shop.problems]).toEqual([8, 2, []]);
    },
  );

  test('keeps the holders of a block whose owner it forgets later, and orders again once that is deleted', async () => {
    const shop = new Shop();
    await shop.configure(PAID);
    const address = await shop.serve('web');
    shop.liar.told.set(shop.vendor.blocks.get('block-1')!.owner!.order, { lie: 'stores no owner' });
    await shop.pass(70);
    expect([await shop.serve('next'), shop.listed, shop.bill]).toEqual([undefined, [`${address}/32`], 4]);
    await shop.remove('next', 'web');
    expect([await shop.serve('next'), shop.records]).toMatchObject([undefined, [{ id: 'block-1', dispute: 'owner' }]]);

    shop.vendor.remove('block-1');
    await shop.pass(70);
    expect([shop.addressOf('next'), shop.records.length]).toEqual(['198.18.2.16', 1]);
  });

  test('sells one block when it stores no owner and cannot read its blocks either', async () => {
    const shop = new Shop('stores no owner');
    shop.providers = (paid) => {
      const api = shop.liar.inFrontOf({ ...paid.api, get: async () => undefined });
      return { paid: { ...paid, isPlugIn: true, api } };
    };
    await shop.configure({ ...PAID, minFree: 1, maxAddresses: 4 });
    await shop.pass(400);
    expect([shop.bill, shop.listed]).toEqual([4, []]);
    shop.names(/Block block-1 /);
  });

  test('sells one block when it stores no owner and fails just after its answer, also across a restart', async () => {
    const shop = new Shop('stores no owner');
    let isDown = true;
    shop.providers = (paid) => {
      const list = (...args: Json[]) =>
        isDown && shop.bill > 0 ? Promise.reject(new Error('down')) : paid.api.list(...args);
      return { paid: { ...paid, isPlugIn: true, api: shop.liar.inFrontOf({ ...paid.api, list }) } };
    };
    const pool = { ...PAID, minFree: 1, maxAddresses: 4 };
    await shop.configure(pool);
    isDown = false;
    await shop.configure(pool);
    await shop.pass(600);
    expect([shop.bill, shop.listed]).toEqual([4, []]);
    shop.names(/^BlockRejected: Block block-1 .* does not have the owner/);
  });

  test("still expects such a block of its provider's account, so that another account's credentials are refused", async () => {
    const shop = new Shop('stores no owner');
    let expected: () => Json[] = () => [];
    shop.providers = (paid) => {
      const api = { ...shop.liar.inFrontOf(paid.api), expect: (recorded: () => Json[]) => (expected = recorded) };
      return { paid: { ...paid, isPlugIn: true, api } };
    };
    await shop.configure({ ...PAID, minFree: 1 });
    expect(expected()).toMatchObject([{ id: 'block-1', state: 'gone', dispute: 'owner' }]);
  });

  test('has each block used when it stores one order id for all of them', async () => {
    const shop = new Shop();
    const shown = (block: Json) => block && { ...block, owner: { ...block.owner, order: 'none' } };
    shop.providers = ({ api, ...paid }) => {
      const list = async (...args: Json[]) => (await api.list(...args)).map(shown);
      const [get, order] = ['get', 'order'].map(
        (call) =>
          async (...args: Json[]) =>
            shown(await api[call](...args)),
      );
      return { paid: { ...paid, isPlugIn: true, api: { ...api, list, get, order } } };
    };
    await shop.configure({ ...PAID, maxAddresses: 8 });
    for (const name of ['a', 'b', 'c', 'd', 'e']) await shop.serve(name);
    expect([shop.bill, shop.addressOf('e')]).toEqual([8, '198.18.2.16']);
  });
});

test.for<[Lie, number]>([
  ['reads as gone', 0],
  ['reads as gone', 30_000],
  ['ignores a delete', 0],
])('a block that is still listed counts against the cap, when the plug-in %s and lags %i ms', async ([lie, lagMs]) => {
  const shop = new Shop(lie);
  shop.vendor.listLagMs = lagMs;
  await shop.configure({ ...PAID, maxAddresses: 4 });
  for (const name of ['a', 'b', 'c']) {
    await shop.serve(name);
    await shop.remove(name);
    await shop.pass(80);
    expect([shop.bill, shop.records.map(({ id }) => id)]).toEqual([4, ['block-1']]);
  }
  if (lie === 'reads as gone') shop.names(/^BlockLost: Block block-1 .* still lists it/);

  shop.store.delete('configmaps', 'poolsync-ledger');
  await shop.configure({ ...PAID, maxAddresses: 4 });
  await shop.serve('d');
  expect(shop.bill).toBe(4);
  await shop.remove('d');
  shop.liar.mend();
  await shop.pass(150);
  expect([shop.bill, shop.records]).toEqual([0, []]);
});

test('a delete that is answered and not carried out is repeated ever more rarely, and reported', async () => {
  const shop = new Shop('ignores a delete');
  const deletes = vi.spyOn(WebhookApi.prototype, 'release');
  await shop.configure(PAID);
  await shop.serve('web');
  await shop.remove('web');
  await shop.pass(30);
  expect(shop.problems).toEqual([expect.stringMatching(/^Detaching: .* is being taken back/)]);
  await shop.pass(200);
  expect(deletes.mock.calls.length).toBeLessThan(30);
  shop.names(/^ProviderFailing: .*block-1 is still there/);
  deletes.mockRestore();

  shop.liar.mend();
  await shop.pass(150);
  expect([shop.bill, shop.records, shop.problems]).toEqual([0, [], []]);
});

test('a block that gets other addresses just before its release stays while a Service asks for one of those', async () => {
  const shop = new Shop();
  await shop.configure(PAID);
  await shop.serve('web');
  await shop.remove('web');
  await shop.pass(3);
  const { cidr } = shop.liar.move(shop.vendor.blocks.get('block-1')!);
  const ip = formatAddress(cidr!.first);
  expect([await shop.serve('fixed', { ip }), shop.bill]).toEqual([ip, 4]);
});

test('a released block counts until a lagging list agrees, and raises no alarm', async () => {
  const shop = new Shop();
  await shop.configure(PAID);
  await shop.serve('web');
  shop.vendor.listLagMs = 50_000;
  await shop.pass(60);
  await shop.remove('web');
  await shop.pass(30);
  expect([shop.bill, shop.records, shop.problems]).toMatchObject([0, [{ state: 'releasing' }], []]);
  await shop.pass(60);
  expect(shop.records).toEqual([]);
});

test('a block with the id of another is not used, and that id is not deleted while it is in use', async () => {
  const shop = new Shop('repeats an id');
  await shop.configure(PAID);
  for (const name of ['a', 'b', 'c', 'd', 'e']) await shop.serve(name);
  expect([shop.addressOf('e'), shop.listed]).toEqual([undefined, ['198.18.1.16/30']]);
  await shop.remove('e');
  for (const isLedgerLost of [false, true]) {
    if (isLedgerLost) shop.store.delete('configmaps', 'poolsync-ledger');
    await shop.configure(PAID);
    await shop.pass(300);
    expect([shop.bill, shop.records.length, shop.listed]).toEqual([8, 2, ['198.18.1.16/30']]);
    shop.names(/^BlockRejected: Block block-1 .* has the same id/);
  }

  await shop.remove('a', 'b', 'c', 'd');
  await shop.pass(300);
  expect([shop.bill, shop.records]).toEqual([0, []]);
});

describe('a block whose addresses change', () => {
  test('keeps only its holders and its place under the cap, and is handed back after them', async () => {
    const shop = new Shop();
    await shop.configure({ ...PAID, maxAddresses: 8 });
    await shop.serve('web');
    shop.liar.move(shop.vendor.blocks.get('block-1')!);
    await shop.pass(70);
    shop.names(/^BlockContested: Block block-1 \(198.18.1.16\/30\) .* has become 198.18.1.144\/30/);
    for (const name of ['a', 'b', 'c', 'd', 'e']) await shop.serve(name);
    expect([shop.listed, shop.bill]).toEqual([['198.18.1.16/32', '198.18.2.16/30'], 8]);

    await shop.remove('web', 'e');
    await shop.pass(60);
    expect([shop.listed, shop.bill, shop.problems]).toEqual([['198.18.2.16/30'], 4, []]);
  });

  test('is adopted anew, so that one record of its id is active', async () => {
    const shop = new Shop();
    const block = shop.vendor.create(4, undefined, ['lb']);
    await shop.configure({ ...PAID, adoptTags: ['lb'] });
    await shop.serve('web');
    shop.liar.move(block);
    await shop.pass(70);
    expect(shop.blocks).toEqual({ '198.18.1.16/30': 'gone', '198.18.1.144/30': 'active' });
    expect(await shop.serve('next')).toBe('198.18.1.144');
    await shop.remove('web');
    expect([shop.blocks, shop.problems]).toEqual([{ '198.18.1.144/30': 'active' }, []]);
  });
});

test("a block that is found again is booked to its pool's provider, not to the first on that account", async () => {
  const shop = new Shop();
  shop.providers = (paid) => ({ ny: { ...paid, maxAddresses: 4 }, da: { ...paid, maxAddresses: 4 } });
  shop.providerOf = { ny: 'ny', da: 'da' };
  const pools = ['ny', 'da'].map((name) => ({ ...PAID, name }));
  await shop.configure(pools);
  for (const name of ['a', 'b', 'c', 'd']) await shop.serve(name, inPool('da'));
  shop.store.delete('configmaps', 'poolsync-ledger');
  await shop.configure(pools);
  expect([await shop.serve('e', inPool('da')), await shop.serve('f', inPool('ny'))]).toEqual([
    undefined,
    '198.18.2.16',
  ]);
  expect(shop.bill).toBe(8);
});

test('an order that awaits approval is handed back when the pool gets another provider, which is asked', async () => {
  const shop = new Shop();
  shop.vendor.needsApproval = true;
  await shop.configure(PAID);
  expect(await shop.serve('web')).toBeUndefined();
  await shop.configure({ provider: 'lan', maxAddresses: 4 }, { ranges: '10.0.0.16/28' });
  await shop.pass(15);
  expect([shop.addressOf('web'), shop.bill, shop.problems]).toEqual(['10.0.0.16', 0, []]);
});

test('a block that was taken over is released only after a Service has used it, also when the ledger is lost', async () => {
  const shop = new Shop();
  const order = handedTo({ cluster: CLUSTER_ID, namespace: 'metallb-system' }, '0123456789abcdef');
  const { cidr } = shop.vendor.create(4, { cluster: CLUSTER_ID, pool: 'global', order });
  for (const retire of [true, false]) {
    shop.store.delete('configmaps', 'poolsync-ledger');
    await shop.configure({ ...PAID, retire });
    await shop.pass(100);
    shop.names(new RegExp(`^TakenOverUnused: ${formatRange(cidr!)}`));
  }
  expect(await shop.serve('web', { ip: '198.18.1.18' })).toBe('198.18.1.18');
  await shop.remove('web');
  await shop.pass(30);
  expect(shop.bill).toBe(0);
});
