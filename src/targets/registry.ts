import { validate } from '../schema/validate.ts';
import { choice } from '../schema/values.ts';
import { cilium } from './cilium/target.ts';
import type { TargetType } from './contract.ts';
import { kubeVip } from './kube-vip/target.ts';
import { metalLb } from './metallb/target.ts';

/** The first is the default. */
export const TARGET_TYPES: readonly TargetType[] = [metalLb, kubeVip, cilium];

/**
 * Every annotation by which a Service asks for an address. Those of other load balancers count too, so that a block
 * is not released while a cluster moves from one to another.
 */
export const ADDRESS_ANNOTATIONS: readonly string[] = TARGET_TYPES.flatMap((type) => type.addressAnnotations);

/** The one that `--target` names. Throws a UsageError. */
export function targetNamed(typed: string | undefined): TargetType {
  const names = TARGET_TYPES.map(({ type }) => type) as [string, ...string[]];
  const name = validate(choice(...names), typed ?? names[0], '--target');
  return TARGET_TYPES[names.indexOf(name)] as TargetType;
}

/** The pool settings that only this load balancer has. */
export function poolKeysOf({ poolKeys }: TargetType): string[] {
  return Object.keys({ ...poolKeys?.annotatable, ...poolKeys?.configOnly });
}
