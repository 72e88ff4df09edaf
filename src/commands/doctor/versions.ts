import { failed, type Finding, ok, warning } from '../../core/finding.ts';
import { isOlder } from '../../core/versions.ts';

const SUPPORTED_KUBERNETES = { oldest: '1.23', newest: '1.34' };

export function kubernetesVersion(gitVersion: string): Finding {
  const { oldest, newest } = SUPPORTED_KUBERNETES;
  const minor = /\d+\.\d+/.exec(gitVersion)?.[0] ?? '0';
  const outside = `Kubernetes ${gitVersion} is outside the supported ${oldest} to ${newest}.`;
  if (isOlder(minor, oldest)) return failed('kubernetes', outside, 'Upgrade the cluster.');
  if (isOlder(newest, minor))
    return warning('kubernetes', outside, 'Look for a newer poolsync, or try this one with `run --dry-run` first.');
  return ok('kubernetes', `Kubernetes ${gitVersion} is supported.`);
}
