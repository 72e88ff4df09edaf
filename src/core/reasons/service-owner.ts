// What an edit of a Service mends.
import type { ReasonGroup } from './group.ts';

export const SERVICE_OWNER = {
  Misconfigured: {
    severity: 'warning',
    meaning: 'The load balancer refuses what the Service asks for. Correct what the message names.',
    needsNoConfig: true,
  },
  UnknownPool: { severity: 'warning', meaning: 'The pool that it names does not exist.' },
  PoolNotAllowed: { severity: 'warning', meaning: 'The pool that it names leaves it out.' },
  NoEligiblePool: {
    severity: 'warning',
    meaning: 'It names no pool, and none would be picked. Name one that admits it.',
  },
  AddressTaken: {
    severity: 'warning',
    meaning: 'A Service that cannot share has its fixed address, or the provider records it as taken.',
  },
  AddressContested: {
    severity: 'warning',
    meaning: 'Its fixed address is kept out of the pool, because the named Service has no room and would take it.',
  },
  AddressReserved: { severity: 'warning', meaning: 'Its fixed address is reserved for another Service.' },
  NotGivenBack: {
    severity: 'warning',
    meaning: 'A reserved or remembered address does not reach its Service. The message says what is in the way.',
  },
  RequestUndone: {
    severity: 'warning',
    meaning: 'A tool keeps removing the request by which poolsync gives it its address back.',
    fix: "Have that tool leave other people's annotations alone, or write the address into its manifest.",
  },
  AddressUnobtainable: {
    severity: 'warning',
    meaning: 'No pool that it may use can get its fixed address. Choose another, or add it to the ranges.',
  },
  FamilyUnavailable: { severity: 'warning', meaning: "The pool's provider lacks the family that it needs." },
  SingleStack: { severity: 'warning', meaning: 'The pool must stay with one family. Use another family or pool.' },
  AllocatorBlocked: {
    severity: 'warning',
    meaning: "kube-vip fails every allocation because of the named Service's annotation.",
    needsNoConfig: true,
  },
  AddressClash: {
    severity: 'warning',
    meaning: "Two Services use one address and port, or one lists the other's under `externalIPs`. Move one.",
    needsNoConfig: true,
  },
  AddressMismatch: {
    severity: 'warning',
    meaning: 'Its kube-vip annotation and its spec name different addresses.',
    needsNoConfig: true,
  },
  AddressUnprotected: {
    severity: 'warning',
    meaning: 'kube-vip takes its fixed address for free, and may give it to another Service.',
  },
  ServiceTooLarge: { severity: 'warning', meaning: 'It lists more addresses, ports or labels than poolsync reads.' },
  TooManyClaims: {
    severity: 'warning',
    meaning: 'Its namespace has left too many fixed addresses unused, or the ledger is nearly full.',
  },
  Renumbered: {
    severity: 'warning',
    meaning: 'Its address changed within the last hour, and no edit of the Service asked for that.',
  },
  Spilled: {
    severity: 'warning',
    meaning:
      'Within the last hour it got an address from a pool behind the one that it prefers, which could still grow.',
  },
  OtherClass: {
    severity: 'warning',
    meaning: 'Nothing serves its `loadBalancerClass`. A class cannot be edited, so create it again.',
    needsNoConfig: true,
  },
} as const satisfies ReasonGroup;
