// Why an address that a Service holds is not at the node that announces it.
import type { Cause } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { REASONS } from '../../core/reasons.ts';
import type { ProviderError } from '../../providers/contract.ts';

/** `unreadable`: why the load balancer's announcements cannot be listed. */
export function noAnnouncer(address: string, unreadable: string | undefined): Cause {
  if (unreadable !== undefined) {
    return {
      reason: 'AnnouncersUnreadable',
      message: `${address} cannot follow its announcer: ${unreadable}`,
      fix: "Apply this version's RBAC and check the load balancer's version, or set follow: false on the provider.",
    };
  }
  return {
    reason: 'NoAnnouncer',
    message: `The Service has a ready endpoint, but no node says that it announces ${address}, so the address has no server to go to.`,
    fix: 'Check that the load balancer announces it on layer 2 and records the node: MetalLB does from 0.14.6, and kube-vip unless disable_service_updates is set.',
  };
}

export function announcerDown(address: string, node: string): Cause {
  return {
    reason: 'NoAnnouncer',
    message: `${address} is at node ${quote(node)}, which is not ready, and no other node says that it announces it.`,
    fix: "Check the load balancer's speakers. Before 0.16, MetalLB may announce it unseen: delete the Service's ServiceL2Status.",
  };
}

export function noServer(provider: string, address: string, node: string): Cause {
  return {
    reason: 'NoServer',
    message: `Node ${quote(node)} announces ${address}, but provider ${provider} has no server for it, so the address stays where it is.`,
    fix: `Map the node to its server under providers.${provider}.servers, or keep it from announcing.`,
  };
}

/** Without an error, the calls succeed or are turned away as locked, and yet the address does not arrive. */
export function moveFailed(address: string, error?: ProviderError): Cause {
  const { ProviderCredentials, ProviderRefused, ProviderFailing } = REASONS;
  const { fix } =
    error?.fault === 'credentials'
      ? ProviderCredentials
      : error?.fault === 'refused'
        ? ProviderRefused
        : ProviderFailing;
  return {
    reason: 'MoveFailed',
    message: `${address} cannot follow the node that announces it: ${error?.message ?? 'it has not arrived at that server.'}`,
    fix: error ? fix : 'Check that it is not locked at the provider, and that no other tool assigns it.',
  };
}

export function flapping(address: string): Cause {
  return {
    reason: 'AnnouncerFlapping',
    message: `The announcer of ${address}, or of others in its namespace, keeps changing, so it moves only once that has settled and the provider has calls to spare.`,
    fix: "Check that the load balancer's speakers reach each other, and that the Service's Pods stay ready.",
  };
}
