import type { TargetChecks } from './contract.ts';
import { kubeVipChecks } from '../../targets/kube-vip/checks.ts';
import { metalLbChecks } from '../../targets/metallb/checks.ts';

/** By the target's type. */
export const TARGET_CHECKS: Readonly<Record<string, TargetChecks | undefined>> = {
  metallb: metalLbChecks,
  'kube-vip': kubeVipChecks,
};
