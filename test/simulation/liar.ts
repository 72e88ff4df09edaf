// The vendor behind a faulty plug-in, reached through the real webhook adapter. The vendor's books stay true, and are the bill.
import { formatRange } from '../../src/addresses/range.ts';
import { RangeSet } from '../../src/addresses/range-set.ts';
import { type Block, type ProviderApi, ProviderError } from '../../src/providers/contract.ts';
import { WebhookApi } from '../../src/providers/webhook/api.ts';
import type { Json } from '../support/api.ts';
import type { Vendor } from './vendor.ts';

export const LIES = [
  'stores no owner',
  'stores a default pool',
  'answers with no owner',
  'answers with another owner',
  'reads as gone',
  'repeats an id',
  'ignores a delete',
] as const;
export type Lie = (typeof LIES)[number];

export class Liar {
  /** Told of every block that is ordered from now on. */
  lie: Lie | undefined;
  /** By order. */
  readonly told = new Map<string, { lie: Lie; id?: string }>();
  readonly hasLiedAbout = new Set<string>();
  #vendor: Vendor;

  constructor(vendor: Vendor) {
    this.#vendor = vendor;
  }

  lieAbout({ owner }: Block) {
    return this.told.get(owner?.order ?? '')?.lie;
  }

  mend() {
    this.lie = undefined;
    this.told.clear();
  }

  /** Gives the block other addresses under the same id. */
  move(block: Block) {
    const cidr = { first: block.cidr!.first ^ 128n, last: block.cidr!.last ^ 128n };
    return this.#vendor.set({ ...block, cidr, usable: [cidr] });
  }

  inFrontOf(honest: ProviderApi): ProviderApi {
    const bearersOf = (id: string) => [...this.#vendor.blocks.values()].filter((each) => this.#shown(each).id === id);
    const client = {
      list: async (signal) => (await honest.list([], signal)).map((block) => this.#shown(block)),
      get: async (id, signal) => {
        const block = await honest.get(bearersOf(id).at(-1)?.id ?? '', signal);
        if (!block || this.lieAbout(block) === 'reads as gone') return undefined;
        // As the real client does, should the plug-in be mended during the call.
        if (this.#shown(block).id !== id) throw new ProviderError('unavailable', 'it answered with another block');
        return this.#shown(block);
      },
      order: async ({ owner, family, size }: Json, signal) => {
        const earlier = [...this.#vendor.blocks.values()].findLast(
          (each) => each.owner?.cluster === owner.cluster && each.owner.order.slice(0, 5) === owner.order.slice(0, 5),
        );
        const { lie } = this;
        if (lie)
          this.told.set(owner.order, {
            lie,
            id: lie === 'repeats an id' && earlier ? this.#shown(earlier).id : undefined,
          });
        if (lie) this.hasLiedAbout.add(owner.order);
        const shown = this.#shown(await honest.order({ owner, family, size, avoid: new RangeSet() }, signal));
        return lie?.startsWith('stores') ? { ...shown, owner } : shown;
      },
      // Of two blocks with one id, a read gives the later and a delete takes the earlier.
      delete: async (id, signal) => {
        const [block] = bearersOf(id);
        if (block && this.lieAbout(block) !== 'ignores a delete') await honest.release(block, signal);
        else await honest.get(id, signal);
      },
    };
    const api = new WebhookApi(client as never);
    return {
      ...honest,
      list: (tags, signal) => api.list(tags, signal),
      get: (id, signal) => api.get(id, signal),
      release: (block, signal) => api.release(block, signal),
      order: (order, signal) => api.order(order, signal),
    };
  }

  #shown(block: Block) {
    const { lie, id = block.id } = this.told.get(block.owner?.order ?? '') ?? {};
    const owners: Partial<Record<Lie, unknown>> = {
      'stores no owner': undefined,
      'answers with no owner': undefined,
      'stores a default pool': { ...block.owner, pool: 'default' },
      'answers with another owner': { cluster: 'theirs', pool: 'theirs', order: 'theirs' },
    };
    const owner = lie && lie in owners ? owners[lie] : block.owner;
    return { id, state: block.state, cidr: formatRange(block.cidr!), owner, tags: block.tags };
  }
}
