import { setFlagsFromString } from 'node:v8';

/** Lists and passes make short-lived garbage, for which V8 would otherwise grow the heap by tens of megabytes. */
export function keepHeapSmall(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=40');
  // Node 24 starts with a larger young generation, and shrinks it only with this.
  setFlagsFromString('--optimize-for-size');
  // For so small a young generation, waking other threads costs more than they save.
  setFlagsFromString('--no-parallel-scavenge');
  // Inlining doubles what the optimizing compiler's threads spend in a burst, and passes are no faster for it.
  setFlagsFromString('--no-turbo-inlining');
  // axios looks at this when it loads, and the mere look makes Node load all of its fetch. Nothing here sends a form.
  Reflect.deleteProperty(globalThis, 'FormData');
}

/** A command ends before optimized code has paid for its compiling. */
export function skipOptimizing(): void {
  setFlagsFromString('--no-opt');
}
