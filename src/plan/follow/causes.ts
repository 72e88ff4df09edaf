// Why an address is not at the node that announces it.
import type { Cause } from '../../core/condition.ts';
import { REASONS } from '../../core/reasons.ts';
import { quote } from '../../core/quote.ts';
import type { Failure } from './route.ts';

export function noServer(provider: string, address: string, node: string): Cause {
  return {
    reason: 'NoServer',
    message: `Node ${quote(node)} announces ${address}, but provider ${provider} has no server for it, so the address stays where it is.`,
    fix: `Map the node to its server under providers.${provider}.servers, or keep it from announcing.`,
  };
}

export function moveFailed(address: string, { fault, message }: Failure): Cause {
  const reason =
    fault === 'credentials' ? 'ProviderCredentials' : fault === 'refused' ? 'ProviderRefused' : 'ProviderFailing';
  return {
    reason: 'MoveFailed',
    message: `${address} cannot follow the node that announces it: ${message}`,
    fix: REASONS[reason].fix,
  };
}

export function flapping(address: string): Cause {
  return {
    reason: 'AnnouncerFlapping',
    message: `The node that announces ${address} keeps changing, so the address moves only once that has settled.`,
    fix: "Check that the load balancer's speakers reach each other, and that the Service's Pods stay ready.",
  };
}

export function announcersUnreadable(pool: string, why: string): Cause {
  return {
    reason: 'AnnouncersUnreadable',
    message: `The addresses of pool ${pool} do not follow their announcers: ${why}`,
    fix: "Apply this version's RBAC and check the load balancer's version, or set follow: false on the provider.",
  };
}
