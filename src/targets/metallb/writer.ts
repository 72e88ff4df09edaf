// The writes that bring one IPAddressPool and its advertisement in line.
import { isDeepStrictEqual } from 'node:util';
import { formatRange } from '../../addresses/range.ts';
import { type JsonPatchStep, OUR_LABEL, type Write } from '../../kube/cluster.ts';
import type { Change, Publication, Step } from '../contract.ts';
import { takenOver } from '../gitops.ts';
import type { Action } from '../../core/action.ts';
import { editEntries, type Entry, sameEntries } from '../entry-list.ts';
import { annotating, ENTRY_NOTES, writeNotes } from '../entry-notes.ts';
import { type Condition, conditionOn } from '../../core/condition.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import { type Advertising, isSame, refusalOf } from './advertisement.ts';
import {
  type Advertisement,
  ADVERTISEMENT_KINDS,
  APPLIED_LABELS,
  APPLIED_PREVIOUS,
  type Labels,
  POOL,
  type PoolRecord,
  type PoolShape,
} from './objects.ts';
import { annotationsPatch, withNames } from './pool-annotations.ts';
import type { MetalLbPolicy } from './pool-settings.ts';

export interface ManagedPool {
  readonly ref: ObjectRef;
  readonly live: PoolRecord | undefined;
  readonly shape: PoolShape;
  /** The labels of the settings are held back. */
  readonly keepsLabels: boolean;
  readonly advertising: Advertising;
}

export function poolChanges(namespace: string, publication: Publication, pool: ManagedPool): Change[] {
  const { live, advertising } = pool;
  const { name, declared } = publication.policy;
  const entries = editEntries(live?.entries ?? [], publication, (range) => [{ text: formatRange(range), range }]);
  const change = (key: string, pools: string[], steps: Step[]): Change[] =>
    steps.length === 0 ? [] : [{ key, pools, steps }];

  // MetalLB refuses an empty pool, so ours goes with its last entry and the user's is left alone.
  if (entries.length === 0) {
    if (!declared) return [];
    const steps = advertisementSteps(namespace, name, { ...advertising, desired: undefined });
    if (live) {
      const write = deletion({ kind: POOL, namespace, name }, live);
      steps.push({
        write,
        actions: [
          { type: 'delete', pool: name, subject: `IPAddressPool ${name}`, reason: 'none of its addresses is on offer' },
        ],
      });
    }
    return change(`pool ${name}`, [name], steps);
  }

  const { reserved, onlyFor } = publication;
  // MetalLB admits a namespace that is listed or selected, so a selector would undo the narrowing.
  const allocation = { ...pool.shape.serviceAllocation };
  delete allocation.namespaceSelectors;
  const shape = {
    ...pool.shape,
    autoAssign: pool.shape.autoAssign && !reserved,
    serviceAllocation: onlyFor ? { ...allocation, namespaces: [...onlyFor] } : pool.shape.serviceAllocation,
  };
  const advertisement = advertisementSteps(namespace, name, advertising);
  if (!live)
    return change(`pool ${name}`, [name], [creationStep(namespace, publication, shape, entries), ...advertisement]);
  // Separate changes, because each backs off alone: a refused advertisement must not delay writes to the pool.
  return [
    ...change(`pool ${name}`, [name], updateSteps(namespace, publication, { ...pool, live, shape }, entries)),
    ...(advertisement.length > 0 ? [advertisementChange(pool, advertisement)] : []),
    ...change(`annotations ${name}`, [], declared ? annotationSteps(namespace, publication.policy, live) : []),
  ];
}

export function advertisementKey(pool: string): string {
  return `advertisement ${pool}`;
}

/**
 * The write of the advertisement that the settings call for, to be tried before anything is ordered. It cannot simply be
 * made first: MetalLB's webhook compares an advertisement with others only through a pool that exists.
 */
export function advertisementTrial(pool: ManagedPool, isRefused: boolean): Change[] {
  const { ref, live, advertising } = pool;
  const { faulty, desired = faulty } = advertising;
  // The real write is being repeated then, and only its success ends the refusal.
  if (isRefused && live && !faulty) return [];
  const [step] = advertisementSteps(ref.namespace, ref.name, { ...advertising, desired: faulty ?? desired });
  return step && desired ? [advertisementChange(pool, [step])] : [];
}

function advertisementChange({ ref, advertising }: ManagedPool, steps: Step[]): Change {
  const whenRefused = (words: string): Condition => conditionOn(ref, refusalOf(ref.name, advertising, words));
  return {
    key: advertisementKey(ref.name),
    pools: [],
    steps,
    whenRefused: (advertising.desired ?? advertising.faulty) ? whenRefused : undefined,
  };
}

function creationStep(namespace: string, publication: Publication, shape: PoolShape, entries: Entry[]): Step {
  const { name, labels, ...settings } = shape;
  const applied = Object.keys(configuredLabels(publication.policy)).join();
  const { annotations: configured }: MetalLbPolicy = publication.policy;
  const annotations = {
    ...withNames(configured),
    [ENTRY_NOTES]: writeNotes(new Map(), [publication]),
    ...(applied && { [APPLIED_LABELS]: applied }),
  };
  const body = {
    apiVersion: POOL.apiVersion,
    kind: POOL.kind,
    metadata: { name, namespace, labels, annotations },
    spec: { addresses: entries.map(({ text }) => text), ...settings },
  };
  return { write: { verb: 'create', kind: POOL, namespace, name, body }, actions: [] };
}

function updateSteps(
  namespace: string,
  publication: Publication,
  { live, shape, keepsLabels }: ManagedPool & { live: PoolRecord },
  entries: Entry[],
): Step[] {
  const { policy, reserved } = publication;
  const at = { kind: POOL, namespace, name: live.name };
  const updated = (reason: string): Action[] => [
    { type: 'update', pool: live.name, subject: `IPAddressPool ${live.name}`, reason },
  ];
  const steps: Step[] = [];

  const settings = (['autoAssign', 'avoidBuggyIPs', 'serviceAllocation'] as const).filter(
    (key) => policy.declared && !isDeepStrictEqual(shape[key], live[key]),
  );
  const patch = settings.map((key): JsonPatchStep => {
    const value = shape[key];
    return { op: value === undefined ? 'remove' : 'add', path: `/spec/${key}`, value };
  });
  if (!sameEntries(entries, live.entries)) {
    patch.push(
      { op: 'add', path: '/spec/addresses', value: entries.map(({ text }) => text) },
      ...noteSteps(live, publication),
    );
  }
  if (patch.length > 0) {
    // MetalLB's status updates keep changing the resourceVersion, so the patch tests the fields that were read instead.
    const conditions: JsonPatchStep[] = [
      { op: 'test', path: '/metadata/uid', value: live.uid },
      { op: 'test', path: '/spec/addresses', value: live.entries.map(({ text }) => text) },
    ];
    const reason = reserved
      ? 'autoAssign is off until a fixed address has reached its owner'
      : publication.onlyFor
        ? `it admits only ${publication.onlyFor.join(', ')} until their Services are served`
        : `set ${settings.join(', ')}`;
    steps.push({
      write: { ...at, verb: 'patch', body: [...conditions, ...patch] },
      actions: settings.length > 0 ? updated(reason) : [],
    });
  }

  const applied = Object.keys(configuredLabels(policy)).join();
  if (
    policy.declared &&
    !keepsLabels &&
    (!isDeepStrictEqual(shape.labels, live.labels) || applied !== live.appliedLabels.join())
  ) {
    const labels = { ...cleared(live.appliedLabels), ...configuredLabels(policy), ...OUR_LABEL };
    const metadata = { uid: live.uid, labels, annotations: { [APPLIED_LABELS]: applied || null } };
    steps.push({
      write: { ...at, verb: 'merge', body: { metadata } },
      actions: policy.isTakingOver ? [takenOver(live.name, `IPAddressPool ${live.name}`)] : updated('set labels'),
    });
  }
  return steps;
}

function noteSteps(live: PoolRecord, publication: Publication): JsonPatchStep[] {
  if (!publication.note && live.notes.size === 0) return [];
  return annotating(live.hasAnnotations, { [ENTRY_NOTES]: writeNotes(live.notes, [publication]) });
}

function annotationSteps(
  namespace: string,
  policy: MetalLbPolicy,
  { name, uid, appliedAnnotations }: PoolRecord,
): Step[] {
  const annotations = annotationsPatch(policy.annotations, appliedAnnotations);
  if (!annotations) return [];
  const write: Write = { verb: 'merge', kind: POOL, namespace, name, body: { metadata: { uid, annotations } } };
  return [
    { write, actions: [{ type: 'update', pool: name, subject: `IPAddressPool ${name}`, reason: 'set annotations' }] },
  ];
}

/** The new advertisement comes before the old one goes, so that addresses stay announced. */
function advertisementSteps(namespace: string, pool: string, { existing, desired, isUndone }: Advertising): Step[] {
  if (existing.length === 1 && existing[0] === desired) return [];
  const step = ({ protocol, name }: Advertisement, reason: string, writeAt: (at: Place) => Write): Step => {
    const kind = ADVERTISEMENT_KINDS[protocol];
    const write = writeAt({ kind, namespace, name });
    const type = write.verb === 'create' || write.verb === 'delete' ? write.verb : 'update';
    return { write, actions: [{ type, pool, subject: `${kind.kind} ${name}`, reason }] };
  };
  const current = existing.find(({ protocol }) => protocol === desired?.protocol);
  const before = current ?? existing[0];
  // An undoing is not undone in turn.
  const previous = isUndone ? null : JSON.stringify(before ? { protocol: before.protocol, spec: before.spec } : null);
  const why = (reason: string): string => (isUndone ? "MetalLB's speakers rejected the last write" : reason);
  const steps: Step[] = [];
  if (desired && !current) {
    const { apiVersion, kind } = ADVERTISEMENT_KINDS[desired.protocol];
    const body = {
      apiVersion,
      kind,
      metadata: {
        name: desired.name,
        namespace,
        labels: OUR_LABEL,
        annotations: previous === null ? undefined : { [APPLIED_PREVIOUS]: previous },
      },
      spec: desired.spec,
    };
    steps.push(step(desired, why('it announces the pool'), (at) => ({ ...at, verb: 'create', body })));
  } else if (desired && current && !isSame(desired, current)) {
    const spec = { ...cleared(Object.keys(current.spec)), ...desired.spec };
    const body = {
      metadata: { resourceVersion: current.resourceVersion, annotations: { [APPLIED_PREVIOUS]: previous } },
      spec,
    };
    steps.push(step(desired, why('it differed from the settings'), (at) => ({ ...at, verb: 'merge', body })));
  }
  for (const outdated of existing.filter((each) => each !== current)) {
    steps.push(step(outdated, why('it is no longer called for'), (at) => deletion(at, outdated)));
  }
  return steps;
}

type Place = Pick<Write, 'kind' | 'namespace' | 'name'>;

function deletion(at: Place, { uid, resourceVersion }: { uid: string; resourceVersion: string }): Write {
  return { ...at, verb: 'delete', preconditions: { uid, resourceVersion } };
}

function cleared(keys: readonly string[]): Record<string, null> {
  return Object.fromEntries(keys.map((key) => [key, null]));
}

function configuredLabels({ labels = {} }: MetalLbPolicy): Labels {
  return labels;
}
