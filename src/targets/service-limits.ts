// How much of a Service is read and kept. Its author may write a megabyte into it, and may be any user of the cluster.
// docs/limits.md lists these numbers.
import { createHash } from 'node:crypto';
import { type Address, familyOf, parseAddress } from '../addresses/address.ts';

export const MOST_ADDRESSES = 16;
export const MOST_PORTS = 1000;
export const MOST_LABELS = 256;
/** Of a list of addresses, with whatever else stands between them. */
const MOST_WORDS = 4 * MOST_ADDRESSES;
/** No name in Kubernetes is longer. */
const LONGEST_TEXT = 253;

export interface AddressList {
  /** At most MOST_ADDRESSES, the first ones. */
  readonly addresses: readonly Address[];
  readonly isCut: boolean;
}

const EMPTY: AddressList = { addresses: [], isCut: false };

/** Lenient on purpose: the user may correct a request like "192.0.2.10;", so its address must not be released. */
export function readAddressList(text: string | undefined): AddressList {
  if (!text) return EMPTY;
  const words = text.split(/[\s,;/"'[\]]+/, MOST_WORDS + 1);
  const addresses = [...new Set(words.map(parseAddress).filter((address) => address !== undefined))];
  const isCut = addresses.length > MOST_ADDRESSES || words.length > MOST_WORDS;
  return { addresses: isCut ? addresses.slice(0, MOST_ADDRESSES) : addresses, isCut };
}

export function firstOfEachFamily(addresses: readonly Address[]): Address[] {
  const familyList = addresses.map(familyOf);
  return addresses.filter((address, index) => familyList.indexOf(familyOf(address)) === index);
}

/** A list that is too long counts for no more room than any Service may ask for. */
export function roomTakenBy({ addresses, isCut }: AddressList): readonly Address[] {
  return isCut ? firstOfEachFamily(addresses) : addresses;
}

/** Texts that differ still differ afterwards. */
export function shortened(text: string): string {
  if (text.length <= LONGEST_TEXT) return text;
  // A slice alone would keep the whole text in memory. Join copies it.
  return [text.slice(0, LONGEST_TEXT), createHash('sha256').update(text).digest('base64')].join('...');
}
