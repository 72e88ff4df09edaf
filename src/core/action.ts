import type { ObjectRef } from './object-ref.ts';

/** One thing done, for the log, an Event and `plan`. */
export interface Action {
  readonly type:
    | 'order'
    | 'receive'
    | 'abandon'
    | 'recover'
    | 'adopt'
    | 'take'
    | 'publish'
    | 'restore'
    | 'create'
    | 'update'
    | 'delete'
    | 'drain'
    | 'narrow'
    | 'withdraw'
    | 'reuse'
    | 'release'
    | 'released'
    | 'lose'
    | 'move'
    | 'ask'
    | 'return'
    | 'forget'
    | 'nudge';
  readonly pool: string;
  /** A block, a number of addresses or an object. */
  readonly subject: string;
  readonly reason: string;
  /** Where its Event appears, if not on the pool. */
  readonly scope?: ObjectRef;
}
