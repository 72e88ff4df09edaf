// The settings that every pool has. docs/configuration.md explains each; a target may add keys of its own.
import type { Address } from '../addresses/address.ts';
import type { Range } from '../addresses/range.ts';
import type { MinFree } from './headroom.ts';
import type { Offer } from './offer.ts';

export interface Reservation {
  /** As NAMESPACE/NAME. */
  readonly service: string;
  /** At most one of each family. With none, it is for whichever the Service gets first. */
  readonly address?: Address[];
}

interface OptionalSettings {
  readonly minFree: MinFree;
  readonly blockSize: number;
  readonly maxBlockSize: number;
  readonly maxAddresses: number;
  /** In milliseconds; Infinity for `never`. */
  readonly releaseAfter: number;
  readonly keep: Address[];
  /** In milliseconds. */
  readonly remember: number;
  readonly reservations: Reservation[];
  readonly paused: boolean;
  readonly adoptTags: string[];
  /** The blocks to drain, or true for all. */
  readonly retire: Range[] | boolean;
  readonly addresses: Range[];
  readonly takeOver: boolean;
}

/** The `provider` of a pool that has only its `addresses`. It offers nothing, so the pool never grows. */
export const NO_PROVIDER = '';

/** A pool as the user wrote it, in the config or in annotations. */
export interface PoolInput extends Partial<OptionalSettings> {
  readonly name: string;
  readonly provider: string;
}

/** A pool with its defaults filled in. */
export interface PoolSettings extends OptionalSettings {
  readonly name: string;
  readonly provider: string;
  readonly offer: Offer;
}

export interface ValidationError {
  /** The pool setting that is wrong. */
  readonly key: string;
  readonly message: string;
}
