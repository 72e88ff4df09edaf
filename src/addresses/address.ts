import { isIP } from 'node:net';
import ipaddr from 'ipaddr.js';

export type Family = 4 | 6;
export const FAMILIES: readonly Family[] = [4, 6];

/** Both families on one number line, IPv6 from 2^128 up, so that ranges of different families never meet. */
export type Address = bigint;

const IPV6_BASE = 1n << 128n;
const LONGEST_ADDRESS = 'ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255'.length;

export function familyOf(address: Address): Family {
  return address < IPV6_BASE ? 4 : 6;
}

export function bitsOf(family: Family): number {
  return family === 4 ? 32 : 128;
}

/** As strict as Go, in which the load balancers are written: no blanks, zones, leading zeros or short forms. */
export function isAddress(text: string): boolean {
  return text.length <= LONGEST_ADDRESS && isIP(text) !== 0 && !text.includes('%');
}

export function parseAddress(text: string): Address | undefined {
  if (!isAddress(text)) return undefined;
  // Most addresses are IPv4, for which this is many times faster than the library.
  if (!text.includes(':')) return BigInt(text.split('.').reduce((sum, byte) => sum * 256 + Number(byte), 0));
  const bytes = ipaddr.process(text).toByteArray();
  const value = bytes.reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return bytes.length === 4 ? value : IPV6_BASE + value;
}

export function formatAddress(address: Address): string {
  if (familyOf(address) === 4) return [24, 16, 8, 0].map((shift) => (Number(address) >>> shift) & 255).join('.');
  const groups = [112n, 96n, 80n, 64n, 48n, 32n, 16n, 0n].map((shift) => Number((address >> shift) & 0xffffn));
  return new ipaddr.IPv6(groups).toString();
}

export function compareAddresses(a: Address, b: Address): number {
  return a < b ? -1 : a > b ? 1 : 0;
}

/** 0.0.0.0 or ::, which is nobody's address. kube-vip takes it as a request for a DHCP lease. */
export function isUnspecified(address: Address): boolean {
  return address === 0n || address === IPV6_BASE;
}

/** IPv4 addresses that end in .0 or .255, which kube-vip always skips and MetalLB skips on request. */
export function endsIn0Or255(address: Address): boolean {
  return familyOf(address) === 4 && ((address & 255n) === 0n || (address & 255n) === 255n);
}
