// The checks that are particular to Cilium.
import { failed, type Finding, ok, orElse, warning } from '../../core/finding.ts';
import { isOlder } from '../../core/versions.ts';
import type { ClusterView } from '../../kube/cluster.ts';
import { findContainer, versionOf } from '../../kube/workloads.ts';
import { notRunning } from '../checks.ts';
import type { TargetChecks } from '../contract.ts';
import { nameSome } from '../service.ts';
import { type CiliumState, isForOtherProxy, isOfServedClass, listedIn } from './state.ts';
import { PROXY_NAME } from './service.ts';

/** Before it, a restart of the operator with Services waiting could renumber holders. */
const OLDEST = '1.18.2';
export const OPERATOR_IMAGE = /cilium[/-]operator(-[a-z]+)*(:|@|$)/;

export function ciliumChecks(stateIn: (cluster: ClusterView) => CiliumState): TargetChecks {
  return {
    allocator({ namespace }, workloads) {
      const operator = findContainer(workloads, OPERATOR_IMAGE);
      if (!operator) return [warning('cilium', "Nothing runs Cilium's operator image.", 'Install Cilium.')];
      const home = operator.workload.namespace;
      const misplaced = warning(
        'cilium',
        `Cilium runs in ${home}, and poolsync looks for its config and Leases in ${namespace}.`,
        `Set target.namespace to ${home}.`,
      );
      return [
        checkVersion(versionOf(operator.container)),
        ...notRunning('cilium', operator.workload),
        ...(home === namespace ? [] : [misplaced]),
      ];
    },
    traps: ({ view }) => orElse(unseenHolders(stateIn(view)), 'holders', 'Cilium sees every holder of its addresses.'),
  };
}

function checkVersion(version: string | undefined): Finding {
  if (version === undefined)
    return warning(
      'cilium',
      "The image of Cilium's operator names no version.",
      `Make sure that it is ${OLDEST} or later.`,
    );
  if (isOlder(version, OLDEST))
    return failed('cilium', `Cilium ${version} is older than the supported ${OLDEST}.`, 'Upgrade Cilium.');
  return ok('cilium', `Cilium ${version} is supported.`);
}

function unseenHolders(state: CiliumState): Finding[] {
  const listed = listedIn(state);
  const unseen = state.services.filter(
    (each) =>
      each.held.some((address) => listed.has(address)) &&
      (!isOfServedClass(each, state.scope) || isForOtherProxy(each)),
  );
  if (unseen.length === 0) return [];
  const message = `Cilium takes the address of ${nameSome(unseen)} for free, and may give it to another Service.`;
  return [
    warning('holders', message, `Remove the label ${PROXY_NAME}, or keep other load balancers out of Cilium's pools.`),
  ];
}
