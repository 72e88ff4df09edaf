// The checks that are particular to MetalLB.
import type { V1Container } from '@kubernetes/client-node';
import { formatAddress } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { heldBy } from '../service.ts';
import { type Controller, controllersIn, isOpenShiftBuild } from './controller.ts';
import { POOL, type PoolRecord } from './objects.ts';
import { failed, type Finding, ok, orElse, warning } from '../../core/finding.ts';
import { isOlder } from '../../core/versions.ts';
import { versionOf, whyNotRunning } from '../../kube/workloads.ts';
import { CPEM_LABEL } from '../../providers/equinix-metal/cpem.ts';
import { classMismatch, notRunning, resourceOf, unseenSetting } from '../checks.ts';
import type { CheckContext, TargetChecks } from '../contract.ts';

const VERSIONS = { oldest: '0.14', readsNewPrefix: '0.14.9' };

export const metalLbChecks: TargetChecks = {
  allocator(target, workloads) {
    const all = workloads.flatMap(controllersIn);
    const here = all.filter(({ namespace, isWebhookOnly }) => namespace === target.namespace && !isWebhookOnly);
    const mismatchOf = ({ loadBalancerClass, workload }: Controller): Finding[] =>
      loadBalancerClass?.includes('$(')
        ? [unseenSetting('metallb', 'the class', workload)]
        : classMismatch('metallb', target, loadBalancerClass);
    const matching = here.filter((each) => mismatchOf(each).length === 0);
    const controller = matching.find(({ workload }) => !whyNotRunning(workload)) ?? matching[0] ?? here[0];
    if (!controller) return [noController(target.namespace, all)];
    const { container, workload } = controller;
    return [metalLbVersion(container), ...mismatchOf(controller), ...notRunning('metallb', workload)];
  },

  traps(context) {
    const pools = context.view.records(resourceOf<PoolRecord>(context.target, POOL));
    return [
      ...orElse(exposedKeeps(context, pools), 'keep', 'No kept address is open to any Service.'),
      ...cpemPools(pools),
    ];
  },
};

function noController(namespace: string, others: readonly Controller[]): Finding {
  const message = `Nothing runs MetalLB's controller for ${namespace}`;
  const elsewhere = others.find(({ isWebhookOnly }) => !isWebhookOnly)?.namespace;
  if (elsewhere !== undefined)
    return failed('metallb', `${message}; one serves ${elsewhere}.`, `Set target.namespace to ${elsewhere}.`);
  if (others.length > 0)
    return warning(
      'metallb',
      `${message}, only its webhook.`,
      'Create the MetalLB resource that its operator waits for.',
    );
  return warning('metallb', `${message}.`, 'Install MetalLB, or set target.namespace to where it runs.');
}

function metalLbVersion(container: V1Container): Finding {
  if (isOpenShiftBuild(container))
    return ok('metallb', "OpenShift's build of MetalLB is installed. Its image names no version to check.");
  const version = versionOf(container);
  const { oldest, readsNewPrefix } = VERSIONS;
  if (version === undefined)
    return warning(
      'metallb',
      `The image ${container.image ?? ''} names no version.`,
      `Make sure that it is ${readsNewPrefix} or later.`,
    );
  if (isOlder(version, oldest))
    return failed('metallb', `MetalLB ${version} is older than the supported ${oldest}.`, 'Upgrade MetalLB.');
  if (!isOlder(version, readsNewPrefix)) return ok('metallb', `MetalLB ${version} is supported.`);
  const message = `MetalLB ${version} ignores annotations that start with metallb.io/, and poolsync counts them.`;
  return warning('metallb', message, `Upgrade it to ${readsNewPrefix} or later, or use only metallb.universe.tf/.`);
}

function exposedKeeps({ policies, observation }: CheckContext, pools: readonly PoolRecord[]): Finding[] {
  const held = heldBy(observation.services);
  return policies.managed.flatMap(({ name, keep, addresses }) => {
    const { entries, note } = observation.pool(name);
    const ours = [note?.carved, note?.granted, note?.own].flatMap((each) => each?.ranges ?? []);
    const handWritten = new RangeSet(entries).without(new RangeSet([...ours, ...addresses]));
    const idle = keep.filter((address) => handWritten.has(address) && !held.has(address)).map(formatAddress);
    if (idle.length === 0 || !pools.find((pool) => pool.name === name)?.autoAssign) return [];
    const message = `Pool ${name} keeps ${idle.join(', ')} in a hand-written entry, so MetalLB may give that to any Service.`;
    return warning('keep', message, 'Take it out of that entry, or take the pool over.');
  });
}

function cpemPools(pools: readonly PoolRecord[]): Finding[] {
  const [key, value] = CPEM_LABEL;
  const names = pools.filter(({ labels }) => labels[key] === value).map(({ name }) => name);
  if (names.length === 0) return [];
  return [
    warning(
      'cpem',
      `CPEM created the IPAddressPools ${names.slice(0, 5).join(', ')}${names.length > 5 ? ' and others' : ''}, and poolsync never removes them.`,
      `Delete each once its Service is gone, not before: kubectl get ipaddresspools -A -l ${key}=${value}`,
    ),
  ];
}
