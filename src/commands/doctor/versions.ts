import { failed, type Finding, ok, skipped } from '../../core/finding.ts';
import { isOlder } from '../../core/versions.ts';

/** There is no newest: poolsync uses only stable APIs. */
const OLDEST_KUBERNETES = '1.23';

export function kubernetesVersion(gitVersion: string): Finding {
  const minor = /\d+\.\d+/.exec(gitVersion)?.[0];
  if (minor === undefined)
    return skipped('kubernetes', {
      message: 'Not checked: the API server names no version.',
      fix: `Make sure that it is ${OLDEST_KUBERNETES} or later.`,
    });
  if (!isOlder(minor, OLDEST_KUBERNETES)) return ok('kubernetes', `Kubernetes ${gitVersion} is supported.`);
  const message = `Kubernetes ${gitVersion} is older than the supported ${OLDEST_KUBERNETES}.`;
  return failed('kubernetes', message, 'Upgrade the cluster.');
}
