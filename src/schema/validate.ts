import type * as z from 'zod';
import { UsageError } from '../core/errors.ts';

const MAX_ERRORS_SHOWN = 10;

export function keyPath(path: readonly PropertyKey[]): string {
  return path
    .map((step, index) => (typeof step === 'number' ? `[${step}]` : `${index > 0 ? '.' : ''}${String(step)}`))
    .join('');
}

/** One line per error: the file, the key and the fix. */
export function refuse(origin: string, errors: readonly { path: readonly PropertyKey[]; message: string }[]): never {
  const lines = errors
    .slice(0, MAX_ERRORS_SHOWN)
    .map(({ path, message }) => [origin, keyPath(path), message].filter(Boolean).join(': '));
  throw new UsageError(lines.join('\n'));
}

/** `at` is where `value` stands in the file. */
export function validate<T>(schema: z.ZodType<T>, value: unknown, origin: string, at: PropertyKey[] = []): T {
  const result = schema.safeParse(value, { reportInput: true });
  if (result.success) return result.data;
  return refuse(
    origin,
    result.error.issues.map((issue) => ({
      path: [...at, ...issue.path],
      message: issue.code === 'invalid_type' && issue.input === undefined ? 'is missing: add it' : issue.message,
    })),
  );
}
