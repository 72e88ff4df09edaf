import { failed, type Finding, ok, warning } from '../../core/finding.ts';
import { isOlder } from '../../targets/workloads.ts';

export const SUPPORTED = {
  kubernetes: { oldest: '1.23', newest: '1.34' },
  metalLb: { oldest: '0.14', readsNewPrefix: '0.14.9' },
  /** Earlier ones always leave out the ends of a CIDR. */
  kubeVipCloudProvider: { oldest: '0.0.10' },
} as const;

export function kubernetesVersion(gitVersion: string): Finding {
  const { oldest, newest } = SUPPORTED.kubernetes;
  const minor = /\d+\.\d+/.exec(gitVersion)?.[0] ?? '0';
  const outside = `Kubernetes ${gitVersion} is outside the supported ${oldest} to ${newest}.`;
  if (isOlder(minor, oldest)) return failed('kubernetes', outside, 'Upgrade the cluster.');
  if (isOlder(newest, minor))
    return warning('kubernetes', outside, 'Look for a newer poolsync, or try this one with `run --dry-run` first.');
  return ok('kubernetes', `Kubernetes ${gitVersion} is supported.`);
}

export function metalLbVersion(image: string, version: string | undefined): Finding {
  const { oldest, readsNewPrefix } = SUPPORTED.metalLb;
  if (version === undefined)
    return warning(
      'metallb',
      `The image ${image} names no version.`,
      `Make sure that it is ${readsNewPrefix} or later.`,
    );
  if (isOlder(version, oldest))
    return failed('metallb', `MetalLB ${version} is older than the supported ${oldest}.`, 'Upgrade MetalLB.');
  if (!isOlder(version, readsNewPrefix)) return ok('metallb', `MetalLB ${version} is supported.`);
  const message = `MetalLB ${version} ignores annotations that start with metallb.io/, and poolsync counts them.`;
  return warning('metallb', message, `Upgrade it to ${readsNewPrefix} or later, or use only metallb.universe.tf/.`);
}
