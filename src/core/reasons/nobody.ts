// What ends by itself.
import type { ReasonGroup } from './group.ts';

export const NOBODY = {
  Ordering: { severity: 'info', meaning: 'An order is under way.', fix: 'Wait a moment.' },
  AwaitingAllocator: {
    severity: 'info',
    meaning: 'There is room, and the load balancer has yet to act. After 7 s it becomes `NoAllocator`.',
    needsNoConfig: true,
  },
  Detaching: { severity: 'info', meaning: 'The provider is detaching a block, which is then released.' },
  OrderUnclear: {
    severity: 'warning',
    meaning: 'An order got no clear answer, so poolsync looks for its block before it orders again.',
    fix: "Wait for orderWindow to pass. If it recurs, look at the provider's status.",
  },
} as const satisfies ReasonGroup;
