// `poolsync blocks take-over`: retags a lost cluster's blocks, so that this cluster's controller finds them.
import { inventory } from '../commands/blocks/inventory.ts';
import { type Transfer, transfers } from '../commands/blocks/take-over.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import { isOwnedBy } from '../providers/state.ts';
import type { ProviderApi } from '../providers/contract.ts';
import { systemRuntime } from '../controller/runtime.ts';
import { checkListings, propose, readBooks, rowOf, type Verdict } from './blocks-view.ts';
import { inspect, listProviders, NEVER_ABORTED, setUp } from '../commands/inspection.ts';
import type { TakeOverOptions } from './options.ts';

export async function takeOver(options: TakeOverOptions): Promise<number> {
  const { source, client } = setUp(options);
  const config = await source.load();
  source.requireProviders(config);
  const inspection = await inspect(client(), config);
  const cluster = inspection.scope.identity.id;
  const lost = options.clusterId;
  if (lost === cluster)
    throw new UsageError('--cluster-id names this very cluster: `poolsync blocks list --all` shows the others');

  const desks = await listProviders(config);
  const isComplete = checkListings(desks);
  const items = inventory(desks).filter((item) => item.cluster === lost);
  const planned = transfers(await readBooks(inspection, desks), items, options.pool);
  const verdictOf = ({ item, isRefused, reason }: Transfer): Verdict => ({
    ...rowOf(item),
    result: isRefused ? 'refused' : 'planned',
    reason,
  });

  async function retag({ item, to }: Transfer): Promise<Partial<Verdict>> {
    const api = config.providers.get(item.provider)?.api as ProviderApi;
    try {
      const block = await api.get(item.id, NEVER_ABORTED);
      if (!block || !isOwnedBy(block, { cluster: lost, pool: item.pool }))
        return { result: 'refused', reason: 'it is gone, or its tags have changed meanwhile' };
      const order = block.owner?.order || systemRuntime.newOrderId();
      await api.retag(block, { cluster, pool: to, order }, NEVER_ABORTED);
      return { result: 'taken over', cluster, pool: to };
    } catch (error) {
      return { result: 'failed', reason: messageOf(error) };
    }
  }
  const code = await propose(options, {
    verdicts: planned.map(verdictOf),
    nothing: `No block carries the tags of cluster ${lost}.`,
    question: (blocks) => `Take over ${blocks}? If cluster ${lost} still runs, it loses them.`,
    carryOut: async () => {
      const verdicts: Verdict[] = [];
      for (const each of planned) verdicts.push({ ...verdictOf(each), ...(!each.isRefused && (await retag(each))) });
      return verdicts;
    },
  });
  return isComplete ? code : Math.max(code, 1);
}
