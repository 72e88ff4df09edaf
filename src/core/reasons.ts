// Every reason that a condition can have. docs/operating.md explains each.

/**
 * - `info`: it should end by itself in a moment, so it raises no Event.
 * - `warning`: it concerns one Service, or is a limit that is doing its job.
 * - `error`: it stops a whole pool until somebody acts.
 */
export type Severity = 'info' | 'warning' | 'error';

export const REASONS = {
  // A Service that is about to be served.
  AwaitingAllocator: 'info',
  Ordering: 'info',
  Detaching: 'info',

  // What a Service asks for.
  AddressClash: 'warning',
  AddressMismatch: 'warning',
  AddressTaken: 'warning',
  AddressUnobtainable: 'warning',
  AddressUnprotected: 'warning',
  Misconfigured: 'warning',
  NoEligiblePool: 'warning',
  OtherClass: 'warning',
  PoolNotAllowed: 'warning',
  PoolUnmanaged: 'warning',
  Renumbered: 'warning',
  ServiceTooLarge: 'warning',
  TooManyClaims: 'warning',
  UnknownPool: 'warning',

  // A pool's settings and limits.
  AggregationLength: 'warning',
  BadAnnotation: 'error',
  BadConfig: 'error',
  CapReached: 'warning',
  DrainWaiting: 'warning',
  Exhausted: 'warning',
  FamilyUnavailable: 'warning',
  ManagedByGitOps: 'warning',
  NameTaken: 'error',
  Paused: 'warning',
  Retired: 'warning',
  SettingHeldBack: 'warning',
  SingleStack: 'warning',

  // The load balancer.
  AllocatorBlocked: 'warning',
  ConfigMapUnread: 'error',
  Dhcp: 'warning',
  InvalidPool: 'error',
  NoAllocator: 'warning',
  PoolOverwritten: 'warning',

  // Announcing.
  AdvertisementRefused: 'error',
  NoPeer: 'warning',
  NoSpeaker: 'warning',
  NotAdvertised: 'warning',
  NotAnnounceable: 'warning',
  SpeakerConfigInvalid: 'error',

  // Blocks and orders.
  AwaitingApproval: 'warning',
  BlockContested: 'warning',
  BlockDetached: 'error',
  BlockLost: 'warning',
  BlockOverlaps: 'warning',
  BlockRejected: 'error',
  BlockUnattached: 'error',
  BlockUnreadable: 'warning',
  LeftoverBlocks: 'warning',
  OrderDenied: 'warning',
  OrderUnclear: 'warning',
  TakeOverNeeded: 'error',

  // Providers.
  ProviderCredentials: 'error',
  ProviderExhausted: 'warning',
  ProviderFailing: 'warning',
  ProviderMissing: 'warning',
  ProviderRefused: 'warning',

  // Addresses that follow their announcers.
  AnnouncerFlapping: 'warning',
  AnnouncersUnreadable: 'error',
  MoveFailed: 'warning',
  NoServer: 'warning',

  // What poolsync stores in the cluster.
  AnotherInstall: 'error',
  LedgerFull: 'error',
  LedgerUnreadable: 'error',
  NamespaceMissing: 'error',
  WriteFailed: 'error',

  // What only a command can say, since no controller is there to say more.
  NoController: 'warning',
  Unreported: 'warning',
} as const satisfies Record<string, Severity>;

export type Reason = keyof typeof REASONS;

/** For the reasons whose fix does not depend on the case. */
export const STANDARD_FIXES = {
  AwaitingApproval: 'Have the provider approve or deny it.',
  BadAnnotation: 'Correct the annotation, or remove it.',
  Dhcp: 'Take 0.0.0.0/32 out of that key, or do not let poolsync manage it.',
  Ordering: 'Wait a moment.',
  OrderUnclear: "Wait for orderWindow to pass. If it recurs, look at the provider's status.",
  ProviderCredentials: 'Give the controller a valid key that may write, for the right account.',
  ProviderExhausted: 'Have the quota or the ranges at the provider raised, or lower blockSize.',
  ProviderFailing: "Check the provider's URL and status, and the way there. poolsync keeps trying.",
  ProviderRefused: 'Settle the refusal with the provider. poolsync keeps trying.',
  WriteFailed: 'Remove what refuses the write: a missing right, or a webhook that is down.',
} as const satisfies Partial<Record<Reason, string>>;

/** For a cause that was stored as one text. Any fix but a standard one is part of that text. */
export function standardFixFor(reason: Reason): string {
  return (STANDARD_FIXES as Partial<Record<Reason, string>>)[reason] ?? '';
}
