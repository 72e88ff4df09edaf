import type { Action } from '../core/action.ts';

/** For each action: its Event's reason, and its verb when done and when only planned. */
export const ACTION_WORDS: Record<Action['type'], { event?: string; done: string; planned: string; isWarning?: true }> =
  {
    order: { event: 'Ordered', done: 'ordered', planned: 'order' },
    receive: { event: 'Received', done: 'received', planned: 'record' },
    abandon: { event: 'OrderAbandoned', done: 'gave up', planned: 'give up', isWarning: true },
    recover: { event: 'BlockFound', done: 'found', planned: 'record', isWarning: true },
    adopt: { event: 'Adopted', done: 'adopted', planned: 'adopt' },
    take: { event: 'TakenOver', done: 'took over', planned: 'take over' },
    publish: { event: 'Published', done: 'published', planned: 'publish' },
    restore: { event: 'Restored', done: 'restored', planned: 'restore', isWarning: true },
    create: { done: 'created', planned: 'create' },
    update: { done: 'updated', planned: 'update' },
    delete: { done: 'deleted', planned: 'delete' },
    drain: { event: 'Draining', done: 'draining', planned: 'drain' },
    narrow: { event: 'Narrowed', done: 'took out', planned: 'take out' },
    withdraw: { event: 'Withdrawn', done: 'withdrew', planned: 'withdraw' },
    reuse: { event: 'Reused', done: 'put back', planned: 'put back' },
    release: { done: 'releasing', planned: 'release' },
    released: { event: 'Released', done: 'released', planned: 'release' },
    lose: { event: 'BlockLost', done: 'lost', planned: 'write off', isWarning: true },
    move: { event: 'Moved', done: 'moved', planned: 'move' },
    ask: { done: 'asked for', planned: 'ask for' },
    return: { event: 'AddressReturned', done: 'gave back', planned: 'give back' },
    forget: { event: 'AddressForgotten', done: 'no longer holds', planned: 'stop holding', isWarning: true },
    nudge: { done: 'nudged', planned: 'nudge' },
  };

export function describeAction({ type, pool, subject, reason }: Action, isDone: boolean): string {
  const { done, planned } = ACTION_WORDS[type];
  return `pool ${pool}: ${isDone ? done : `would ${planned}`} ${subject}: ${reason}`;
}
