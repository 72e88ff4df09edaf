// What is mended at the provider.
import type { ReasonGroup } from './group.ts';

export const PROVIDER = {
  ProviderFailing: {
    severity: 'warning',
    meaning: 'It does not answer, or answers with an error.',
    fix: "Check the provider's URL and status, and the way there. poolsync keeps trying.",
    isProviderFault: true,
  },
  ProviderCredentials: {
    severity: 'error',
    meaning: 'It rejects the credential. A file is read at each try; a variable needs a restart.',
    fix: 'Give the controller a valid key that may write, for the right account.',
    isProviderFault: true,
  },
  ProviderExhausted: {
    severity: 'warning',
    meaning: 'It has no block left.',
    fix: 'Have the quota or the ranges at the provider raised, or lower blockSize.',
    isProviderFault: true,
  },
  ProviderRefused: {
    severity: 'warning',
    meaning: 'It refuses a call.',
    fix: 'Settle the refusal with the provider. poolsync keeps trying.',
    isProviderFault: true,
  },
  AwaitingApproval: {
    severity: 'warning',
    meaning: 'It is reviewing an order.',
    fix: 'Have the provider approve or deny it.',
  },
  OrderDenied: {
    severity: 'warning',
    meaning: 'An order was denied. Remove it with `blocks release`, and the pool orders again.',
  },
  BlockRejected: {
    severity: 'error',
    meaning:
      'A block is not as ordered or has lost its owner, so the pool orders no more. Correct it, or run `blocks release`.',
  },
  BlockContested: {
    severity: 'warning',
    meaning: 'Somebody else has a record inside a block, or a plug-in has changed one in use.',
  },
  BlockUnattached: { severity: 'error', meaning: 'A new block has not been attached. poolsync keeps trying.' },
  BlockDetached: { severity: 'error', meaning: 'A block in use has been detached. poolsync keeps trying.' },
  BlockLost: {
    severity: 'warning',
    meaning:
      'A block is gone, has lost its tags, or reads as gone and is still listed. Move the Services that hold its addresses.',
  },
  BlockUnreadable: {
    severity: 'warning',
    meaning: "A block with the pool's tags cannot be read. Let the key read it, or take its tags off.",
  },
} as const satisfies ReasonGroup;
