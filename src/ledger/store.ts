// The ledger's ConfigMap: how it is read, and the conditional write that replaces it.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import { type Cause, textOf } from '../core/condition.ts';
import { messageOf } from '../core/errors.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { CONFIG_MAP, OUR_LABEL, type Resource, type Write } from '../kube/cluster.ts';
import { decodeLedger, encodeLedger, NewerLedger } from './codec.ts';
import type { Ledger } from './types.ts';

export const LEDGER_NAME = 'poolsync-ledger';
const KEY = 'ledger.json';

export type StoredLedger = { readonly uid: string; readonly version: string } & (
  | { readonly ledger: Ledger; readonly text: string; readonly fault?: undefined }
  /** Unreadable, and so never overwritten. */
  | { readonly fault: Cause }
);

export class UnreadableLedger extends Error {
  readonly fault: Cause;

  constructor(fault: Cause) {
    super(textOf(fault));
    this.fault = fault;
  }
}

export function ledgerResource(namespace: string): Resource<StoredLedger> {
  return {
    ...CONFIG_MAP,
    namespace,
    name: LEDGER_NAME,
    read: ({ metadata, data }: V1ConfigMap, previous) => {
      const identity = { uid: metadata?.uid ?? '', version: metadata?.resourceVersion ?? '' };
      const text = data?.[KEY] ?? '';
      if (previous && previous.fault === undefined && previous.text === text) return { ...previous, ...identity };
      try {
        return { ...identity, text, ledger: decodeLedger(text) };
      } catch (error) {
        return { ...identity, fault: faultOf(namespace, error) };
      }
    },
  };
}

function faultOf(namespace: string, error: unknown): Cause {
  const [what, fix] =
    error instanceof NewerLedger
      ? [`${error.message}, from a newer poolsync`, 'Run that newer version again.']
      : [
          `is corrupt (${KEY}: ${messageOf(error)})`,
          "Repair it, or delete it to have it rebuilt from the providers' tags.",
        ];
  const message = `The ledger, ConfigMap ${namespace}/${LEDGER_NAME}, ${what}. No pool is changed meanwhile.`;
  return { reason: 'LedgerUnreadable', message, fix };
}

export function ledgerRef(namespace: string, stored: StoredLedger | undefined): ObjectRef {
  return { apiVersion: 'v1', kind: 'ConfigMap', namespace, name: LEDGER_NAME, uid: stored?.uid };
}

/** The write that stores `ledger` only if `stored` is still current; undefined if there is nothing new to store. */
export function ledgerWrite(namespace: string, stored: StoredLedger | undefined, ledger: Ledger): Write | undefined {
  if (stored?.fault !== undefined) throw new UnreadableLedger(stored.fault);
  if (isDeepStrictEqual(stored?.ledger ?? [], ledger)) return undefined;
  const data = { [KEY]: encodeLedger(ledger) };
  if (stored?.text === data[KEY]) return undefined;
  const at = { kind: CONFIG_MAP, namespace, name: LEDGER_NAME };
  return stored
    ? { ...at, verb: 'merge', body: { metadata: { resourceVersion: stored.version }, data } }
    : { ...at, verb: 'create', body: { metadata: { name: LEDGER_NAME, namespace, labels: OUR_LABEL }, data } };
}
