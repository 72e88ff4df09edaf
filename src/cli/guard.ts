// `poolsync guard`: prints the admission policy, for an install that has no manifests.
import { UsageError } from '../core/errors.ts';
import { quote } from '../core/quote.ts';
import { guardManifest } from '../targets/guard.ts';
import { TARGET_TYPES } from '../targets/registry.ts';

export function guard({ target }: { target?: string }): Promise<number> {
  const type = TARGET_TYPES.find((each) => target === undefined || each.type === target.trim().toLowerCase());
  const known = TARGET_TYPES.map((each) => each.type).join(', ');
  if (!type) throw new UsageError(`--target: ${quote(target ?? '')} is not one of: ${known}`);
  process.stdout.write(guardManifest(type));
  return Promise.resolve(0);
}
