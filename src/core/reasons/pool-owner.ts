// What an edit of the config or of a pool mends.
import type { ReasonGroup } from './group.ts';

export const POOL_OWNER = {
  CapReached: {
    severity: 'warning',
    meaning: "The pool's or the provider's `maxAddresses` is reached. Raise it, or free an address.",
  },
  Exhausted: { severity: 'warning', meaning: 'The static ranges are used up. Add to `ranges`, or free an address.' },
  Paused: { severity: 'warning', meaning: 'The pool has `paused: true`, so it orders nothing.' },
  Retired: { severity: 'warning', meaning: 'The pool, or the address that a Service asks for, is under `retire`.' },
  DrainWaiting: {
    severity: 'warning',
    meaning: 'Addresses that should drain stay on offer. Lift the cause, or list them under `retire`.',
  },
  PoolUnmanaged: { severity: 'warning', meaning: "The Service's pools are full, and poolsync manages none of them." },
  BadAnnotation: {
    severity: 'error',
    meaning: 'An annotation is wrong. The pool keeps its addresses, and does not grow.',
    fix: 'Correct the annotation, or remove it.',
  },
  BadReservation: {
    severity: 'error',
    meaning: 'A reserved address cannot be had, or its Services cannot share it. Correct the reservation.',
  },
  NameTaken: {
    severity: 'error',
    meaning: "An object that is not poolsync's has a declared pool's name. Rename the pool, or set `takeOver`.",
  },
  BadConfig: {
    severity: 'error',
    meaning: 'An edit has a mistake, so the last good config stays in force. Correct or undo it.',
  },
  ManagedByGitOps: {
    severity: 'warning',
    meaning: 'Another tool manages the pool, and would remove what poolsync adds.',
  },
  PoolOverwritten: { severity: 'warning', meaning: "Something keeps removing poolsync's entries from the pool." },
  SettingHeldBack: {
    severity: 'warning',
    meaning: 'A new setting would evict a Service or break the speakers. Move those named, or undo it.',
  },
  AggregationLength: {
    severity: 'warning',
    meaning: 'A BGPAdvertisement calls for larger blocks than can be had. Raise its length, or the limits.',
  },
  InvalidPool: {
    severity: 'error',
    meaning: 'The load balancer cannot read a pool. Correct the entry that is named.',
    needsNoConfig: true,
  },
  Dhcp: {
    severity: 'warning',
    meaning: "kube-vip's key is set to DHCP.",
    fix: 'Take 0.0.0.0/32 out of that key, or do not let poolsync manage it.',
  },
  BlockOverlaps: {
    severity: 'warning',
    meaning: 'An ordered block overlaps an entry of another pool. Take that entry out.',
  },
  LeftoverBlocks: {
    severity: 'warning',
    meaning: 'A removed pool still has blocks. They drain; for those that stay, run `blocks release --leftover`.',
  },
  ProviderMissing: {
    severity: 'warning',
    meaning: 'Blocks came from a provider that left the config. Put it back until they are released.',
  },
} as const satisfies ReasonGroup;
