// `poolsync guard`: prints the admission policy, for an install that has no manifests.
import { guardManifest } from '../targets/guard.ts';
import { targetNamed } from '../targets/registry.ts';

export function guard({ target }: { target?: string }): Promise<number> {
  process.stdout.write(guardManifest(targetNamed(target)));
  return Promise.resolve(0);
}
