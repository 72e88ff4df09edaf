// Which of the applier's writes are failing, and when each may be tried again.
import { backoffMs } from '../core/backoff.ts';
import { messageOf } from '../core/errors.ts';
import { hasStatus, KubeError } from '../kube/cluster.ts';
import type { Change } from '../targets/contract.ts';
import { type Cause, causeOf, type Condition } from '../core/condition.ts';
import type { Runtime } from './runtime.ts';

const RETRY = { firstMs: 50, longestMs: 10_000 };
/** A conflict means that the view was a moment behind. Only a run of them is worth a word. */
const QUIET_CONFLICTS = 3;
const MOST_REPEATS = 5;

export interface Failure {
  readonly count: number;
  readonly retryAt: number;
  readonly pools: readonly string[];
  /** The write lost to somebody else's. */
  readonly isConflict: boolean;
  /** Missing for the first few conflicts. */
  readonly cause: Cause | undefined;
  /** For a change with `whenRefused`. It stands until the change succeeds, whatever else fails meanwhile. */
  readonly refusal: Condition | undefined;
}

/** An unknown field is answered with 400, a webhook's or RBAC's denial with 403, and an invalid value with 422. */
export function isRefusal(error: unknown): boolean {
  return hasStatus(error, 400, 403, 422);
}

export class Retries {
  readonly #runtime: Runtime;
  readonly #failures = new Map<string, Failure>();
  /** Changes that were made, and that every plan since has called for again. */
  readonly #repeats = new Map<string, { text: string; count: number }>();

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  get all(): Failure[] {
    return [...this.#failures.values()];
  }

  get nextAt(): number {
    return Math.min(...this.all.map(({ retryAt }) => retryAt));
  }

  get hasConflicts(): boolean {
    return this.all.some(({ cause }) => !cause);
  }

  get unwritablePools(): Map<string, Cause | undefined> {
    return new Map(this.all.flatMap(({ pools, cause }) => pools.map((pool) => [pool, cause])));
  }

  get refusals(): Map<string, Cause> {
    return new Map([...this.#failures].flatMap(([key, { refusal }]) => (refusal ? [[key, refusal]] : [])));
  }

  get(key: string): Failure | undefined {
    return this.#failures.get(key);
  }

  isDue(key: string): boolean {
    return (this.#failures.get(key)?.retryAt ?? 0) <= this.#runtime.now();
  }

  succeeded(key: string): void {
    this.#failures.delete(key);
  }

  failed({ key, pools, whenRefused }: Omit<Change, 'steps'>, error: unknown): Failure {
    const { retryAfterMs = 0 } = error instanceof KubeError ? error : {};
    const count = (this.#failures.get(key)?.count ?? 0) + 1;
    // A JSON patch whose condition fails is answered with 422.
    const isConflict = hasStatus(error, 404, 409, 422);
    const refusal = isRefusal(error) ? whenRefused?.(messageOf(error)) : this.#failures.get(key)?.refusal;
    const cause: Cause | undefined =
      refusal ?? (isConflict && count <= QUIET_CONFLICTS ? undefined : causeOf('WriteFailed', messageOf(error)));
    const waitMs = Math.max(
      retryAfterMs,
      backoffMs(count, RETRY, () => this.#runtime.random()),
    );
    const failure = { count, pools, isConflict, cause, refusal, retryAt: this.#runtime.now() + waitMs };
    this.#failures.set(key, failure);
    return failure;
  }

  /** Throws if this very change keeps being made to no effect, so that it backs off like any failure. */
  made({ key, steps }: Change): void {
    // Only the writes count: the same write is first a publication, then a restore, and after a failure a publication again.
    const writes = steps.map(({ write }) => write);
    const text = JSON.stringify(writes, (name, value: unknown) => (name === 'resourceVersion' ? undefined : value));
    const previous = this.#repeats.get(key);
    const count = previous?.text === text ? previous.count + 1 : 1;
    this.#repeats.set(key, { text, count });
    if (count < MOST_REPEATS) return;
    throw new KubeError(`writes to ${key} do not last: look for a finalizer, a mutating webhook or another controller`);
  }

  /** Forgets all but `keys`. With `unlessAt`, the others may be called for again by then, and keep their counts. */
  retain(keys: ReadonlySet<string>, unlessAt: number | undefined): void {
    for (const [key, failure] of this.#failures) {
      if (keys.has(key)) continue;
      if (unlessAt === undefined) this.#failures.delete(key);
      else this.#failures.set(key, { ...failure, retryAt: Math.max(failure.retryAt, unlessAt) });
    }
    if (unlessAt === undefined) for (const key of this.#repeats.keys()) if (!keys.has(key)) this.#repeats.delete(key);
  }
}
