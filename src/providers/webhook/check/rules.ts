// The rules of the protocol that can be tried from outside, in the order in which they are tried. Each throws an Error
// that says what it saw. docs/writing-a-plug-in.md lists them.
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { formatRange, type Range } from '../../../addresses/range.ts';
import { RangeSet } from '../../../addresses/range-set.ts';
import { unlessError } from '../../../core/errors.ts';
import { blockSizes } from '../../../core/offer.ts';
import { type Offer, ProviderError } from '../../contract.ts';
import { whyNotAsOrdered } from '../../as-ordered.ts';
import { PlugInClient } from '../client.ts';
import { type BlockMessage, blockOf, checkedAgainst, checkedTogether } from '../protocol.ts';
import { Inconclusive, type Sample, type Trial, UNCANCELLED, type Wish } from './trial.ts';

export interface Bench {
  readonly trial: Trial;
  readonly account: string;
  readonly offer: Offer;
  /** The blocks of the rule `order`. */
  readonly samples: Sample[];
}

export interface Rule {
  readonly name: string;
  readonly says: string;
  /** Whether the later rules make no sense once this one is broken. */
  readonly isBasic?: true;
  /** Why it cannot be tried on this plug-in, if so. */
  whyNot?(bench: Bench): string | undefined;
  attempt(bench: Bench): Promise<void> | void;
}

function demand(holds: unknown, otherwise: string): asserts holds {
  if (!holds) throw new Error(otherwise);
}

/** For each family, a smallest block and one of the next size. They are ordered at once, to catch a missing lock. */
export function firstWishes(offer: Offer): Wish[] {
  return offer.families.flatMap((family) => {
    const { smallestBlock, largestBlock } = blockSizes(offer, family);
    return [smallestBlock, Math.min(2 * smallestBlock, largestBlock)].map((size) => ({ family, size }));
  });
}

/** A plug-in that has no room breaks no rule. */
async function obtain(trial: Trial, wish: Wish): Promise<Sample> {
  return trial.order(wish).catch((error: unknown) => {
    throw isExhausted(error) ? new Inconclusive((error as Error).message) : error;
  });
}

function faultOf(error: unknown): string | undefined {
  return error instanceof ProviderError ? error.fault : undefined;
}

function isExhausted(error: unknown): boolean {
  return faultOf(error) === 'exhausted';
}

function requireAsOrdered({ order, block }: Sample): void {
  const { id, cidr, flaw } = blockOf(block);
  const why = flaw ?? (cidr && whyNotAsOrdered(cidr, order));
  demand(why === undefined, `block ${id}: ${why ?? ''}`);
}

function requireSame(shown: BlockMessage, expected: BlockMessage, where: string): void {
  const keys = ['state', 'cidr', 'usable', 'owner'] as const;
  const other = keys.find((key) => !isDeepStrictEqual(shown[key], expected[key]));
  demand(other === undefined, `block ${expected.id} has another \`${other ?? ''}\` ${where}`);
}

function cidrOf({ block }: Sample): Range {
  return blockOf(block).cidr as Range;
}

/** The last of the samples that may be asked for by their addresses. First-fit would not choose it by chance. */
function lastInRanges({ samples, offer }: Bench): Sample | undefined {
  const within = samples.filter((sample) => offer.space.covers(cidrOf(sample)));
  return within.sort((a, b) => Number(cidrOf(a).first - cidrOf(b).first)).at(-1);
}

function needsRanges(bench: Bench): string | undefined {
  return lastInRanges(bench) ? undefined : 'the offer has no `ranges`, or no block came from them';
}

function wishFor(sample: Sample): Wish {
  return { family: sample.order.family, size: sample.order.size, at: cidrOf(sample) };
}

export const RULES: readonly Rule[] = [
  {
    name: 'list',
    says: 'The listing has well-formed blocks, each once, and none overlaps another.',
    isBasic: true,
    async attempt({ trial }) {
      trial.earlier = await trial.client.list(UNCANCELLED);
      demand(new Set(trial.earlier.map(({ id }) => id)).size === trial.earlier.length, 'an id is listed twice');
      for (const { id, flaw } of checkedTogether(trial.earlier.map(blockOf)))
        demand(!flaw, `block ${id}: ${flaw ?? ''}`);
    },
  },
  {
    name: 'token',
    says: 'A wrong or missing token gets the fault `credentials`.',
    whyNot: ({ trial }) => (trial.client.connection.token() ? undefined : 'no token is set'),
    async attempt({ trial }) {
      for (const token of [{ value: randomUUID(), origin: 'a wrong token' }, undefined]) {
        const stranger = new PlugInClient({ ...trial.client.connection, token: () => token });
        for (const call of [() => stranger.list(UNCANCELLED), () => stranger.delete(randomUUID(), UNCANCELLED)]) {
          const fault = await call().then(() => 'let in', faultOf);
          demand(fault === 'credentials', `a call with ${token?.origin ?? 'no token'} was ${fault ?? ''}`);
        }
      }
    },
  },
  {
    name: 'order',
    says: 'An order gets 201 and a block of its family and size.',
    isBasic: true,
    async attempt({ trial, offer, samples }) {
      // Every order must have ended before the clean-up begins.
      for (const outcome of await Promise.allSettled(firstWishes(offer).map((wish) => obtain(trial, wish)))) {
        if (outcome.status === 'rejected') throw outcome.reason;
        requireAsOrdered(outcome.value);
        samples.push(outcome.value);
      }
    },
  },
  {
    name: 'apart',
    says: 'Blocks share no id and no address, even when they are ordered at once.',
    isBasic: true,
    attempt({ trial, samples }) {
      const blocks = samples.map(({ block }) => blockOf(block));
      demand(new Set(blocks.map(({ id }) => id)).size === blocks.length, 'two orders got the same id');
      const all = [...blocks, ...trial.earlier.map(blockOf)];
      for (const { id, flaw } of blocks.map((each) => checkedAgainst(all, each)))
        demand(!flaw, `block ${id}: ${flaw ?? ''}`);
    },
  },
  {
    name: 'usable',
    says: "A block has as many usable addresses as the offer's `reservedPerBlock` leaves.",
    attempt({ samples, offer }) {
      for (const { order, block } of samples) {
        const count = Number(new RangeSet(blockOf(block).usable).size);
        demand(count >= order.size - offer.reservedPerBlock, `block ${block.id} has ${count} of ${order.size}`);
      }
    },
  },
  {
    name: 'owner',
    says: 'A block carries the whole owner of its order, further keys included.',
    attempt({ samples }) {
      for (const { order, block } of samples) {
        const shown = block.owner ? 'another owner than was sent, or only part of it' : 'no owner';
        demand(isDeepStrictEqual(block.owner, order.owner), `block ${block.id} has ${shown}`);
      }
    },
  },
  {
    name: 'read',
    says: 'A new block can be read at once, and is the same.',
    async attempt({ trial, samples }) {
      for (const { block } of samples) requireSame(await trial.read(block.id), block, 'when it is read');
    },
  },
  {
    name: 'listed',
    says: 'A new block is listed, and is the same.',
    async attempt({ trial, samples }) {
      for (const { block } of samples) {
        let listed: BlockMessage | undefined;
        await trial.within(async () => {
          listed = (await trial.client.list(UNCANCELLED)).find(({ id, state }) => id === block.id && state === 'ready');
          return listed !== undefined;
        });
        demand(listed, `block ${block.id} is not listed after ${trial.wait}`);
        requireSame(listed, block, 'in the listing');
      }
    },
  },
  {
    name: 'set-owner',
    says: 'A new owner replaces the old one, and nothing else changes.',
    async attempt({ trial, samples }) {
      const { block } = samples[0] as Sample;
      const { cluster, order } = trial.newOwner();
      const owner = { cluster, pool: 'provider-check-2', order };
      requireSame(await trial.client.setOwner(block.id, owner, UNCANCELLED), { ...block, owner }, 'than it was given');
      requireSame(await trial.read(block.id), { ...block, owner }, 'when it is read');
    },
  },
  {
    name: 'taken',
    says: 'An order for a `cidr` that is taken gets the fault `exhausted`.',
    whyNot: needsRanges,
    async attempt(bench) {
      const wish = wishFor(lastInRanges(bench) as Sample);
      const outcome = await unlessError(isExhausted, bench.trial.order(wish));
      demand(!outcome, `it got block ${outcome?.block.id ?? ''}`);
    },
  },
  {
    name: 'stable',
    says: 'A block keeps its `cidr`, whatever is ordered or changed after it.',
    async attempt({ trial, samples }) {
      const now = await trial.client.list(UNCANCELLED);
      for (const { block } of samples) now.push(await trial.read(block.id));
      const before = new Map([...trial.earlier, ...samples.map(({ block }) => block)].map((each) => [each.id, each]));
      for (const { id, cidr, state } of now) {
        const was = before.get(id);
        const isSame = state !== 'ready' || was?.state !== 'ready' || isDeepStrictEqual(was.cidr, cidr);
        demand(isSame, `block ${id} has another \`cidr\` than before`);
      }
    },
  },
  {
    name: 'release',
    says: 'DELETE gets 204 and takes no other block. A read then gets 404 with the fault `gone`.',
    isBasic: true,
    async attempt({ trial, samples }) {
      for (const { block } of samples) {
        await trial.read(block.id);
        await trial.release(block.id);
      }
    },
  },
  {
    name: 'release-again',
    says: 'A second DELETE gets 204, or 404 with the fault `gone`.',
    async attempt({ trial, samples }) {
      await trial.client.delete((samples[0] as Sample).block.id, UNCANCELLED);
    },
  },
  {
    name: 'unlisted',
    says: 'A released block leaves the listing.',
    async attempt({ trial, samples }) {
      const ids = new Set(samples.map(({ block }) => block.id));
      const haveLeft = async (): Promise<boolean> =>
        !(await trial.client.list(UNCANCELLED)).some(({ id }) => ids.has(id));
      demand(await trial.within(haveLeft), `one is still listed after ${trial.wait}`);
    },
  },
  {
    name: 'fixed',
    says: 'An order for a free `cidr` gets that very block.',
    whyNot: needsRanges,
    async attempt(bench) {
      const sample = await obtain(bench.trial, wishFor(lastInRanges(bench) as Sample));
      await bench.trial.release(sample.block.id);
      requireAsOrdered(sample);
    },
  },
  {
    name: 'avoid',
    says: 'A plug-in that can choose stays clear of `avoid`.',
    whyNot: needsRanges,
    async attempt({ trial, samples }) {
      const { family, size } = (samples[0] as Sample).order;
      const avoid = new RangeSet(samples.map(cidrOf));
      const sample = await unlessError(isExhausted, trial.order({ family, size, avoid }));
      if (!sample) return;
      requireAsOrdered(sample);
      const cidr = cidrOf(sample);
      demand(!avoid.overlaps(cidr), `it chose ${formatRange(cidr)}`);
    },
  },
  {
    name: 'new-id',
    says: "A released block's id is never given again.",
    async attempt({ trial, samples }) {
      const { family, size } = (samples[0] as Sample).order;
      // The rules that need `ranges` have ordered since the release, where they ran.
      if (trial.answeredIds.length === samples.length) await obtain(trial, { family, size });
      const twice = trial.answeredIds.find((id, index, all) => all.indexOf(id) < index);
      demand(twice === undefined, `${twice ?? ''} was given twice`);
    },
  },
  {
    name: 'account',
    says: "The offer's `account` stays the same.",
    async attempt({ trial, account }) {
      demand((await trial.client.offer(UNCANCELLED)).account === account, 'it has changed');
    },
  },
];
