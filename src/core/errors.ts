/** Bad usage or configuration: exit code 2. The message names the place and the fix. */
export class UsageError extends Error {}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
