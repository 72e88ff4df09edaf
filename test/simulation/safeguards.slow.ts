// Shows that the simulation can fail: each case takes one safeguard out of the source.
import { expect, test } from 'vitest';
import { simulation } from './bundle.ts';

test.for([
  {
    safeguard: 'intent-record',
    file: 'src/plan/grow/orders.ts',
    from: /\[\.\.\.record\.intents, intent\]/,
    to: 'record.intents',
    breach: /bought twice|past maxAddresses/,
  },
  {
    safeguard: 'fresh-list-before-release',
    file: 'src/plan/shrink/release.ts',
    from: /decide\.requireFreshList\(\)/,
    to: 'true',
    focus: ['a Service asks for an address of ours', 'a watch hangs'],
    breach: /released block-\d+, which service-\d+ uses/,
  },
  {
    safeguard: 'fresh-list-before-withdrawal',
    // Either of the two would do alone.
    file: 'src/plan/(shrink/withdraw|publish/leaving).ts',
    from: /(context\.)?decide\.requireFreshList\(\)/g,
    to: 'true',
    focus: ['a watch hangs', 'a watch hangs'],
    breach: /from the settled Service|which service-\d+ uses/,
  },
  {
    safeguard: 'ownership-check',
    file: 'src/providers/state.ts',
    from: /block\.owner\?\.cluster === owner\.cluster && block\.owner\.pool/,
    to: 'block.owner?.pool',
    breach: /somebody else's/,
  },
  {
    safeguard: 'ownership-check-before-release',
    file: 'src/controller/provider-worker.ts',
    from: /\|\| !isOwnedBy\(asSeenFrom\(this\.#namespace, block\), call\.owner\)(?= \|\|)/,
    to: '',
    focus: ['another cluster takes a block over'],
    breach: /which is not ours/,
  },
  {
    safeguard: 'confirmation-before-publishing',
    file: 'src/plan/inventory/confirmation.ts',
    from: /block && isCertain && !isAnothers/,
    to: 'true',
    focus: ['an old ledger comes at any moment'],
    breach: /which it had released/,
  },
  {
    safeguard: 'count-of-disputed-blocks',
    file: 'src/ledger/types.ts',
    from: /dispute !== undefined/,
    to: 'false',
    focus: ['the plug-in begins to lie', 'a burst of Services'],
    breach: /past maxAddresses/,
  },
  {
    safeguard: 'check-for-a-repeated-id',
    file: 'src/plan/(inventory/vetting|shrink/release).ts',
    from: /isIdTaken\(context, state, block, ordered\)|sharesId\(inventory, block\)/,
    to: 'false',
    focus: ['the plug-in begins to lie', 'a burst of Services'],
    breach: /which service-\d+ uses|while it is in a pool/,
  },
  {
    safeguard: 'mark-of-the-install',
    file: 'src/providers/order-id.ts',
    from: /mark === markOf\(namespace\)/,
    to: 'true',
    focus: ['a second install'],
    breach: /somebody else's/,
  },
  {
    safeguard: 'label-before-status',
    file: 'src/targets/metallb/announcers.ts',
    from: /labels\[NODE_LABEL\] \?\? status\?\.node/,
    to: 'status?.node',
    breach: /announce/,
  },
  {
    safeguard: 'looks-after-an-assign',
    file: 'src/plan/follow/route.ts',
    from: /WATCH_MS = 120_000/,
    to: 'WATCH_MS = 4000',
    breach: /and node-. announces it/,
  },
  {
    safeguard: 'narrowing-of-entries',
    file: 'src/plan/offer/offer.ts',
    from: /if \(closed\.ranges\.length === 0\)/,
    to: 'if (true)',
    breach: /offered the retired|still offers the draining|left .* in its pool/,
  },
  {
    safeguard: 'regard-for-holders',
    file: 'src/plan/offer/offer.ts',
    from: /\[context\.held, /,
    to: '[',
    breach: /the settled Service/,
  },
  {
    safeguard: 'withdrawal-of-drained-blocks',
    file: 'src/plan/shrink/withdraw.ts',
    from: /if \(!isIn\(block, 'draining'\)\)/,
    to: 'if (true)',
    breach: /never handed back|leaked/,
  },
])('it fails without the $safeguard', { timeout: 600_000 }, async ({ breach, focus, ...mutation }) => {
  await expect((await simulation(mutation))(200, focus)).rejects.toThrow(breach);
});
