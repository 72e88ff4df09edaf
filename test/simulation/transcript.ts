// Every write, provider call and Event of a simulated run, a line each. Two versions of poolsync that leave the same
// transcript behaved the same, which is how a refactoring is checked.
import { openSync, writeSync } from 'node:fs';
import { pino } from 'pino';
import { EventRecorder } from '../../src/report/event-recorder.ts';
import type { Json } from '../support/api.ts';

let file: number | undefined;

/** Keys are sorted, since their order means nothing. */
function plain(_key: string, value: unknown) {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

export const transcript = {
  get isOn() {
    return file !== undefined;
  },

  open(path: string) {
    file = openSync(path, 'w');
  },

  add(time: number, kind: string, what: unknown) {
    if (file !== undefined) writeSync(file, `${time} ${kind} ${JSON.stringify(what, plain)}\n`);
  },

  eventRecorder(target, cluster, clock) {
    const poolRef = (pool: string) => target.observe(cluster).pool(pool).ref;
    const write = async ({ body }: Json) => {
      const { involvedObject, type, reason, message } = body;
      transcript.add(clock.now, 'event', { involvedObject, type, reason, message });
    };
    return new EventRecorder(pino({ enabled: false }), poolRef, { write, get: async () => undefined });
  },
};
