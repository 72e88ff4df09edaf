import { expect, test } from 'vitest';
import { parseAddress } from '../../src/addresses/address.ts';
import { readAnnotations } from '../../src/config/annotations.ts';
import { readConfigFile } from '../../src/config/file.ts';

const read = (pools: string) =>
  readConfigFile(`providers: {lan: {ranges: [192.0.2.0/24, "2001:db8::/64"]}}\npools: [${pools}]`, 'poolsync.yaml', {});
const pool = (reservations: string, name = 'a', more = '') =>
  `{name: ${name}, provider: lan, ${more} reservations: [${reservations}]}`;
const annotated = (typed: string) => readAnnotations({ 'poolsync.io/reservations': typed });

test('the annotations say what the config says', () => {
  const [configured] = read(
    pool(
      '{service: dns/pihole, address: [192.0.2.53, "2001:db8::53"]}, {service: ingress/traefik, address: []}',
      'a',
      'remember: 1d,',
    ),
  ).pools;
  expect(configured!.reservations![0]).toEqual({
    service: 'dns/pihole',
    address: [parseAddress('192.0.2.53'), parseAddress('2001:db8::53')],
  });
  for (const typed of [
    'dns/pihole=192.0.2.53,2001:db8::53, ingress/traefik',
    ' DNS / PiHole = 192.0.2.53, 2001:DB8::53\r\ningress/traefik,\n',
    '[{service: dns/pihole, address: [192.0.2.53, "2001:db8::53"]}, {service: ingress/traefik, address: []}]',
  ])
    expect(annotated(typed).settings.reservations).toEqual(configured!.reservations);
  expect(readAnnotations({ 'poolsync.io/remember': '24h' }).settings.remember).toBe(configured!.remember);
});

test.each([
  [pool('{service: pihole}'), /reservations\[0\].service: "pihole" is not a Service's namespace and name/],
  [pool('{service: dns/pi_hole}'), /is not a Service's namespace and name/],
  [pool('{address: 192.0.2.53}'), /service: is missing/],
  [pool('{service: a/b, address: [192.0.2.1, 192.0.2.2]}'), /one address, or one of each family/],
  [pool('{service: a/b, address: 198.51.100.1}'), /198.51.100.1, for a\/b, is not under addresses nor in the ranges/],
  ['{name: a, addresses: 192.0.2.0/30, reservations: [{service: a/b, address: 192.0.2.9}]}', /not under addresses:/],
  [pool('{service: a/b}, {service: a/b}'), /a\/b is listed twice/],
  [`${pool('{service: a/b}')}, ${pool('{service: a/b}', 'b')}`, /pools\[1\].reservations: a\/b is reserved in pool a/],
  [
    `${pool('{service: a/b, address: 192.0.2.1}')}, ${pool('{service: a/c, address: 192.0.2.1}', 'b')}`,
    /192.0.2.1 is reserved in pool a too/,
  ],
])('%s is refused', (pools, message) => {
  expect(() => read(pools)).toThrow(message);
});

test("sharers may reserve one address, and it may be the pool's own", () => {
  const both = '{service: a/tcp, address: 198.51.100.1}, {service: a/udp, address: 198.51.100.1}';
  expect(read(pool(both, 'a', 'addresses: [198.51.100.0/28],')).pools[0]!.reservations).toHaveLength(2);
});

test.each(['pihole=192.0.2.53', 'dns/pihole=', 'dns/pihole=192.0.2', '192.0.2.53', 'a/b, 192.0.2.53'])(
  'the annotation %s is refused',
  (typed) => {
    expect(annotated(typed).errors).toEqual([expect.stringContaining('poolsync.io/reservations')]);
  },
);
