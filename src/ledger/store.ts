// The ledger's ConfigMap: how it is read, and the conditional write that replaces it.
import type { V1ConfigMap } from '@kubernetes/client-node';
import { isDeepStrictEqual } from 'node:util';
import { type Cause, type Condition, conditionOn, textOf } from '../core/condition.ts';
import { messageOf } from '../core/errors.ts';
import type { ObjectRef } from '../core/object-ref.ts';
import { CONFIG_MAP, OUR_LABEL, type Resource, type Write } from '../kube/cluster.ts';
import { decodeLedger, encodeLedger } from './codec.ts';
import { NewerLedger } from './migrations.ts';
import { holdsAnything, type Ledger } from './types.ts';

export const LEDGER_NAME = 'poolsync-ledger';
const KEY = 'ledger.json';
const HOME = 'applied.poolsync.io/target';

/** The namespace of a target, and what it writes there. */
interface Place {
  readonly namespace: string;
  readonly home: string;
}

export type StoredLedger = { readonly uid: string; readonly version: string } & (
  | { readonly ledger: Ledger; readonly text: string; readonly fault?: undefined }
  /** Unreadable, and so never overwritten. */
  | { readonly fault: Cause }
);

/** Undefined if it is missing or unreadable. */
export function ledgerIn(stored: StoredLedger | undefined): Ledger | undefined {
  return stored?.fault === undefined ? stored?.ledger : undefined;
}

export class UnreadableLedger extends Error {
  readonly fault: Cause;

  constructor(fault: Cause) {
    super(textOf(fault));
    this.fault = fault;
  }
}

export function ledgerResource({ namespace, home }: Place): Resource<StoredLedger> {
  return {
    ...CONFIG_MAP,
    namespace,
    name: LEDGER_NAME,
    read: ({ metadata, data }: V1ConfigMap, previous) => {
      const identity = { uid: metadata?.uid ?? '', version: metadata?.resourceVersion ?? '' };
      const text = data?.[KEY] ?? '';
      const served = metadata?.annotations?.[HOME] ?? home;
      try {
        const isSame = previous && previous.fault === undefined && previous.text === text;
        const ledger = isSame ? previous.ledger : decodeLedger(text);
        const isAnothers = served !== home && ledger.some(holdsAnything);
        return isAnothers
          ? { ...identity, fault: anotherInstall(namespace, served, home) }
          : { ...identity, text, ledger };
      } catch (error) {
        return { ...identity, fault: faultOf(namespace, error) };
      }
    },
  };
}

function anotherInstall(namespace: string, served: string, home: string): Cause {
  return {
    reason: 'AnotherInstall',
    message: `The ledger in ${namespace} is that of a poolsync which writes to ${served}, and this one is set to write to ${home}.`,
    fix: `Give each install a target.namespace of its own. If it is one install that has moved, stop it and run: kubectl -n ${namespace} annotate configmap ${LEDGER_NAME} ${HOME}-`,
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

export function namespaceMissing(name: string): Condition {
  return conditionOn(
    { apiVersion: 'v1', kind: 'Namespace', namespace: '', name },
    {
      reason: 'NamespaceMissing',
      message: `The namespace ${name} does not exist, so neither the ledger nor a pool can be written.`,
      fix: "Set target.namespace to the load balancer's namespace, or install the load balancer.",
    },
  );
}

export function ledgerRef(namespace: string, stored: StoredLedger | undefined): ObjectRef {
  return { apiVersion: 'v1', kind: 'ConfigMap', namespace, name: LEDGER_NAME, uid: stored?.uid };
}

/** The write that stores `ledger` only if `stored` is still current; undefined if there is nothing new to store. */
export function ledgerWrite(
  { namespace, home }: Place,
  stored: StoredLedger | undefined,
  ledger: Ledger,
): Write | undefined {
  if (stored?.fault !== undefined) throw new UnreadableLedger(stored.fault);
  if (isDeepStrictEqual(stored?.ledger ?? [], ledger)) return undefined;
  const data = { [KEY]: encodeLedger(ledger) };
  if (stored?.text === data[KEY]) return undefined;
  const annotations = { [HOME]: home };
  const at = { kind: CONFIG_MAP, namespace, name: LEDGER_NAME };
  return stored
    ? { ...at, verb: 'merge', body: { metadata: { resourceVersion: stored.version, annotations }, data } }
    : {
        ...at,
        verb: 'create',
        body: { metadata: { name: LEDGER_NAME, namespace, labels: OUR_LABEL, annotations }, data },
      };
}

/** Whether `stored` has what `write`, which came from `ledgerWrite`, put there. */
export function isOutcomeOf(stored: StoredLedger | undefined, write: Write): boolean {
  const { data } = (write as { body: V1ConfigMap }).body;
  return stored !== undefined && stored.fault === undefined && stored.text === data?.[KEY];
}
