// Checks a value against a schema, and words each mistake with its file, key and line.
import type * as z from 'zod';
import { UsageError } from '../core/errors.ts';

const MAX_ERRORS_SHOWN = 10;

export type KeyPath = readonly PropertyKey[];

/** What is wrong at one place of a document. */
export interface Problem {
  readonly path: KeyPath;
  readonly message: string;
  /** The key under `path` that should not be there. */
  readonly unknownKey?: string;
  readonly line?: number;
}

/** Its message has a line for each of the first problems: the file, the key and the fix. */
export class InvalidInput extends UsageError {
  readonly origin: string;
  readonly problems: readonly Problem[];

  constructor(origin: string, problems: readonly Problem[]) {
    const lines = problems.slice(0, MAX_ERRORS_SHOWN).map((problem) => describeProblem(origin, problem));
    const more = problems.length - lines.length;
    super([...lines, ...(more > 0 ? [`${origin}: and ${more} more`] : [])].join('\n'));
    this.origin = origin;
    this.problems = problems;
  }
}

export function describeProblem(origin: string, { path, message, line }: Problem): string {
  return [origin, keyPath(path), message].filter(Boolean).join(': ') + (line === undefined ? '' : ` (line ${line})`);
}

export function keyPath(path: KeyPath): string {
  return path
    .map((step, index) => (typeof step === 'number' ? `[${step}]` : `${index > 0 ? '.' : ''}${String(step)}`))
    .join('');
}

export function refuse(origin: string, problems: readonly Problem[]): never {
  throw new InvalidInput(origin, problems);
}

/** Runs `read`. The problems that it throws get their lines, and are put in the file's order. */
export function withLines<T>(document: { lineOf(path: KeyPath): number } | undefined, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!document || !(error instanceof InvalidInput)) throw error;
    const placed = error.problems.map((problem) => {
      const { path, unknownKey } = problem;
      return { ...problem, line: document.lineOf(unknownKey === undefined ? path : [...path, unknownKey]) };
    });
    return refuse(
      error.origin,
      placed.sort((a, b) => a.line - b.line),
    );
  }
}

export interface Checked<T> {
  /** Missing if there are problems. */
  readonly value?: T;
  readonly problems: readonly Problem[];
}

/** `at` is where `value` stands in the file. */
export function check<T>(schema: z.ZodType<T>, value: unknown, at: KeyPath = []): Checked<T> {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return { value: result.data, problems: [] };
  const problems = result.error.issues.flatMap((issue): Problem[] => {
    const path = [...at, ...issue.path];
    // `section` gives a line for each key.
    if (issue.code === 'unrecognized_keys')
      return issue.message.split('\n').map((message, index) => ({ path, message, unknownKey: issue.keys[index] }));
    const isMissing = issue.code === 'invalid_type' && issue.input === undefined;
    return [{ path, message: isMissing ? 'is missing: add it' : issue.message }];
  });
  return { problems };
}

export function validate<T>(schema: z.ZodType<T>, value: unknown, origin: string, at: KeyPath = []): T {
  const checked = check(schema, value, at);
  return checked.problems.length > 0 ? refuse(origin, checked.problems) : (checked.value as T);
}

/** For JSON that poolsync has stored. Undefined if it is missing, or somebody has spoilt it. */
export function storedJson<T>(schema: z.ZodType<T>, text = ''): T | undefined {
  try {
    return schema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}
