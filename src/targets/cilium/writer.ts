// The writes that bring one CiliumLoadBalancerIPPool in line.
import { isDeepStrictEqual } from 'node:util';
import type { Action } from '../../core/action.ts';
import { type JsonPatchStep, OUR_LABEL } from '../../kube/cluster.ts';
import type { Publication, Step } from '../contract.ts';
import { annotating, ENTRY_NOTES, writeNotes } from '../entry-notes.ts';
import { takenOver } from '../gitops.ts';
import type { PoolShape } from './eligibility.ts';
import { editEntries, type Use } from './entries.ts';
import { INSTALL, POOL, usableIn } from './pools.ts';

export function poolSteps(
  install: string,
  publication: Publication,
  { name, serviceSelector, live }: PoolShape,
  use: Use,
): Step[] {
  const { declared, isTakingOver } = publication.policy;
  const at = { kind: POOL, namespace: '', name };
  const subject = `${POOL.kind} ${name}`;
  const entries = editEntries(live?.entries ?? [], publication, use);
  const blocks = entries.map(({ block }) => block);
  // The guard knows an entry by its first address, so the note must have the entries as they are cut.
  const asCut = (): Publication => ({
    ...publication,
    entries: usableIn(entries).filter((range) => publication.written.covers(range)),
  });
  const annotations = (): Record<string, string> => ({
    [ENTRY_NOTES]: writeNotes(live?.notes ?? new Map(), [asCut()]),
    [INSTALL]: install,
  });

  if (!live) {
    if (entries.length === 0) return [];
    const metadata = { name, labels: OUR_LABEL, annotations: annotations() };
    const body = { apiVersion: POOL.apiVersion, kind: POOL.kind, metadata, spec: { blocks, serviceSelector } };
    return [{ write: { ...at, verb: 'create', body }, actions: [] }];
  }
  // Even an empty pool keeps Cilium erasing the addresses of other load balancers, so ours goes with its last entry.
  if (entries.length === 0 && declared && live.ours) {
    const preconditions = { uid: live.uid, resourceVersion: live.resourceVersion };
    const action: Action = { type: 'delete', pool: name, subject, reason: 'its last block is withdrawn' };
    return [{ write: { ...at, verb: 'delete', preconditions }, actions: [action] }];
  }

  const steps: Step[] = [];
  const patch: JsonPatchStep[] = [];
  const actions: Action[] = [];
  if (entries !== live.entries) {
    patch.push({ op: 'add', path: '/spec/blocks', value: blocks }, ...annotating(live.hasAnnotations, annotations()));
  }
  if (!isDeepStrictEqual(serviceSelector, live.serviceSelector)) {
    patch.push({ op: serviceSelector ? 'add' : 'remove', path: '/spec/serviceSelector', value: serviceSelector });
    actions.push({ type: 'update', pool: name, subject, reason: 'set serviceSelector' });
  }
  if (patch.length > 0) {
    const conditions: JsonPatchStep[] = [
      { op: 'test', path: '/metadata/uid', value: live.uid },
      { op: 'test', path: '/metadata/generation', value: live.generation },
    ];
    steps.push({ write: { ...at, verb: 'patch', body: [...conditions, ...patch] }, actions });
  }
  if (isTakingOver) {
    const metadata = { uid: live.uid, labels: OUR_LABEL, annotations: { [INSTALL]: install } };
    steps.push({ write: { ...at, verb: 'merge', body: { metadata } }, actions: [takenOver(name, subject)] });
  }
  return steps;
}
