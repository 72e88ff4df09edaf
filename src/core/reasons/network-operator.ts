// What keeps packets from reaching an address.
import type { ReasonGroup } from './group.ts';

export const NETWORK_OPERATOR = {
  SpeakerConfigInvalid: {
    severity: 'error',
    meaning: "MetalLB's speakers reject their config, so no change is announced. Correct what is quoted.",
  },
  AdvertisementRefused: {
    severity: 'error',
    meaning: "The pool's advertisement is refused, so it does not grow. Correct its `advertisement`.",
  },
  ForeignAddresses: {
    severity: 'error',
    meaning: "A first pool would make Cilium erase another load balancer's addresses, so none is made.",
  },
  NotAnnounceable: {
    severity: 'warning',
    meaning: 'The speakers reject blocks of this family, such as IPv6 in native BGP mode.',
  },
  NotAdvertised: { severity: 'warning', meaning: 'A pool in use has no advertisement.' },
  NoPeer: { severity: 'warning', meaning: 'A pool in use has no BGP peer.' },
  NoSpeaker: { severity: 'warning', meaning: 'A pool in use has no ready speaker.' },
  NoAnnouncer: {
    severity: 'error',
    isOutage: true,
    meaning: 'A Service has a floating IP and a ready endpoint, and for 20 s no ready node has announced it.',
  },
  NoServer: {
    severity: 'error',
    isOutage: true,
    meaning: "No server has the announcing node's name. Map it under the provider's `servers`.",
  },
  MoveFailed: {
    severity: 'error',
    isOutage: true,
    meaning: 'The provider refuses or keeps failing to assign an address to its server. It is retried.',
  },
  AnnouncerFlapping: {
    severity: 'error',
    isOutage: true,
    meaning: 'The announcer keeps changing, so the address waits for one to last 10 s, or for calls to spare.',
  },
  AnnouncersUnreadable: {
    severity: 'error',
    isOutage: true,
    meaning: 'Announcements cannot be listed. Apply the roles, upgrade MetalLB, or set `follow: false`.',
  },
} as const satisfies ReasonGroup;
