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
  NotAnnounceable: {
    severity: 'warning',
    meaning: 'The speakers reject blocks of this family, such as IPv6 in native BGP mode.',
  },
  NotAdvertised: { severity: 'warning', meaning: 'A pool in use has no advertisement.' },
  NoPeer: { severity: 'warning', meaning: 'A pool in use has no BGP peer.' },
  NoSpeaker: { severity: 'warning', meaning: 'A pool in use has no ready speaker.' },
  NoServer: {
    severity: 'warning',
    meaning: "No server has the announcing node's name. Map it under the provider's `servers`.",
  },
  MoveFailed: {
    severity: 'warning',
    meaning: 'The provider refuses or keeps failing to assign an address to its server. It is retried.',
  },
  AnnouncerFlapping: {
    severity: 'warning',
    meaning: 'The announcer keeps changing, so the address moves only once one has lasted 10 s.',
  },
  AnnouncersUnreadable: {
    severity: 'error',
    meaning: 'ServiceL2Statuses cannot be listed. Apply the roles, upgrade MetalLB, or set `follow: false`.',
  },
} as const satisfies ReasonGroup;
