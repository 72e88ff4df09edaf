import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { endsIn0Or255, familyOf, formatAddress, parseAddress } from '../../src/addresses/address.ts';
import { count0Or255, formatRange, parseCidr, parseRange, single, sizeOf, toCidrs } from '../../src/addresses/range.ts';
import { indexRanges } from '../../src/addresses/range-index.ts';
import { RangeSet, repeatedIn } from '../../src/addresses/range-set.ts';

fc.configureGlobal({ seed: 1, numRuns: 300 });

const range = fc
  .tuple(fc.bigInt(0n, 600n), fc.bigInt(0n, 80n))
  .map(([first, length]) => ({ first, last: first + length }));
const ranges = fc.array(range, { maxLength: 6 });
const members = (list) =>
  [
    ...new Set<bigint>(
      list.flatMap(({ first, last }) => Array.from({ length: Number(last - first) + 1 }, (_, i) => first + BigInt(i))),
    ),
  ].sort((a, b) => Number(a - b));

describe('text', () => {
  test.for([
    ['192.0.2.5/24', '192.0.2.0/24'],
    [' 192.0.2.1 - 192.0.2.6 ', '192.0.2.1-192.0.2.6'],
    ['192.0.2.8-192.0.2.11', '192.0.2.8/30'],
    ['192.0.2.9', '192.0.2.9/32'],
    ['FD00:0:0::1/64', 'fd00::/64'],
    ['::ffff:192.0.2.9', '192.0.2.9/32'],
    ['::/0', '::/0'],
  ])('%s is %s', ([typed, tidy]) => expect(formatRange(parseRange(typed)!)).toBe(tidy));

  test.for([
    '',
    '10.1',
    '010.0.0.1',
    '0x10.0.0.1',
    'fe80::1%eth0',
    '10.0.0.0/33',
    '10.0.0.9-10.0.0.1',
    '10.0.0.1-fd00::1',
    '10.0.0.1-9',
  ])('%j is no range', (typed) => expect(parseRange(typed)).toBeUndefined());

  test('any address survives being written and read', () =>
    fc.assert(
      fc.property(fc.oneof(fc.ipV4(), fc.ipV6()), (text) => {
        const address = parseAddress(text)!;
        expect(parseAddress(formatAddress(address))).toBe(address);
      }),
    ));

  test('the families never meet, even where their numbers are equal', () => {
    expect([familyOf(parseAddress('0.0.0.1')!), familyOf(parseAddress('::1')!)]).toEqual([4, 6]);
    expect(new RangeSet([parseCidr('::/0')!]).has(parseAddress('10.0.0.1')!)).toBe(false);
  });
});

describe('arithmetic agrees with counting one by one', () => {
  test('CIDR pieces', () =>
    fc.assert(
      fc.property(range, (whole) => {
        const pieces = toCidrs(whole);
        expect(members(pieces)).toEqual(members([whole]));
        for (const piece of pieces) expect(formatRange(piece)).toContain('/');
      }),
    ));

  test('addresses that end in .0 or .255', () =>
    fc.assert(fc.property(range, (each) => count0Or255(each) === BigInt(members([each]).filter(endsIn0Or255).length))));

  test('repeated addresses of both families', () => {
    const address = fc
      .tuple(fc.constantFrom('255.255.255.', 'fd00::'), fc.nat(9))
      .map((parts) => parseAddress(parts.join(''))!);
    fc.assert(
      fc.property(fc.array(address), (list) => {
        const repeated = list.filter((each, index) => list.indexOf(each) < index);
        expect(members(repeatedIn(list).ranges)).toEqual(members(repeated.map(single)));
      }),
    );
  });

  test('sets', () =>
    fc.assert(
      fc.property(ranges, ranges, range, (a, b, probe) => {
        const [set, inA, inB, inProbe] = [new RangeSet(a), new Set(members(a)), new Set(members(b)), members([probe])];
        expect(members(set.without(new RangeSet(b)).ranges)).toEqual([...inA].filter((each) => !inB.has(each)));
        expect(members(set.inside(probe))).toEqual(inProbe.filter((each) => inA.has(each)));
        expect(set.covers(probe)).toBe(inProbe.every((each) => inA.has(each)));
        expect(set.overlaps(probe)).toBe(inProbe.some((each) => inA.has(each)));
        expect(RangeSet.of([...inA].reverse()).ranges).toEqual(set.ranges);
        expect(indexRanges(set.ranges, (each) => each)(probe.first) !== undefined).toBe(inA.has(probe.first));
      }),
    ));
});

test('a block is found in an IPv6 /64 without walking it', () => {
  const space = new RangeSet([parseCidr('fd00::/64')!]).without(RangeSet.of([parseAddress('fd00::2')!]));
  expect(formatRange(space.firstBlock(4n)!)).toBe('fd00::4/126');
  expect(sizeOf(space.ranges[1]!)).toBe(2n ** 64n - 3n);
});
