// Hetzner Cloud uses one status for several faults: 403 is a weak token, a full quota or maintenance. The code tells.
import * as z from 'zod';
import { unlessError } from '../../core/errors.ts';
import type { Fault } from '../contract.ts';
import { StatusError } from '../http.ts';

const errorCode = z.object({ error: z.object({ code: z.string() }) }).transform(({ error }) => error.code);

const FAULTS = new Map<string, Fault>([
  ['unauthorized', 'credentials'],
  ['forbidden', 'credentials'],
  ['token_readonly', 'credentials'],
  ['resource_limit_exceeded', 'exhausted'],
  ['resource_unavailable', 'exhausted'],
  ['maintenance', 'unavailable'],
  ['conflict', 'unavailable'],
  ['locked', 'unavailable'],
  ['rate_limit_exceeded', 'unavailable'],
  ['protected', 'refused'],
  // A floating IP is named after its order, so another copy of this very request has been carried out.
  ['uniqueness_error', 'unclear'],
]);

export function faultIn(body: unknown): Fault | undefined {
  return FAULTS.get(errorCode.safeParse(body).data ?? '');
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof StatusError && codes.includes(error.read(errorCode) ?? '');
}

/** Undefined if the API answers with one of `codes`. */
export function unlessCode<T>(codes: readonly string[], call: Promise<T>): Promise<T | undefined> {
  return unlessError((error) => hasCode(error, ...codes), call);
}
