// One planning pass over records in memory, on an IPv4 cluster whose providers have not been asked anything.
import type { Config } from '../../src/config/config.ts';
import type { PlanInput } from '../../src/plan/context.ts';
import { initialState } from '../../src/providers/state.ts';
import { plan } from '../../src/plan/plan.ts';

type State = Pick<PlanInput, 'isFresh' | 'ledger' | 'now'> & Partial<PlanInput>;

export function planInMemory(config: Config, records, state: State, whyUnreadable?) {
  const observation = config.target.observe({ records, whyUnreadable });
  return plan({
    config,
    cluster: { id: 'cluster', families: [4] },
    observation,
    ledgerRef: observation.pool('main').ref,
    providers: [...config.providers].map(([name, provider]) => initialState(name, provider)),
    unwritable: new Map(),
    memory: undefined,
    newOrderId: () => 'order',
    ...state,
  });
}
