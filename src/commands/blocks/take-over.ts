// `poolsync blocks take-over`: retags a lost cluster's blocks. This cluster's controller then finds them by their tags,
// and they enter its ledger as any block found again does.
import type { Applier } from '../../controller/applier.ts';
import { type ProviderWorker, workerFor } from '../../controller/provider-worker.ts';
import { UsageError } from '../../core/errors.ts';
import { isOwnedBy, type ProviderCall } from '../../providers/state.ts';
import { applierFor, applyNow } from './applying.ts';
import { inspect, listProviders, type Setup } from '../inspection.ts';
import { listBlocks, ownerNamed } from './listed-blocks.ts';
import { type Proposal, rowOf, type Verdict } from './proposal.ts';
import { checkListings, readSnapshot, type Remark } from './reading.ts';
import { type Transfer, transfers } from './transfers.ts';

export interface TakeOverRequest {
  readonly clusterId: string;
  readonly pool: string[];
}

export async function proposeTakeOver(
  { source, client }: Setup,
  { clusterId: lost, pool: pools }: TakeOverRequest,
  remark: Remark,
): Promise<Proposal> {
  const config = await source.loadWithProviders();
  const inspection = await inspect(client(), config);
  const cluster = inspection.scope.identity.id;
  if (lost === cluster)
    throw new UsageError('--cluster-id names this very cluster: `poolsync blocks list --all` shows the others');

  const providers = await listProviders(config);
  const isComplete = checkListings(providers, remark);
  const all = listBlocks(providers);
  const owner = ownerNamed(all, lost);
  const items = all.filter((item) => item.cluster === owner);
  const planned = transfers(await readSnapshot(inspection, providers), items, pools);
  const applier = applierFor(inspection, providers);
  return {
    verdicts: planned.map(verdictOn),
    isComplete,
    carryOut: async () => {
      const verdicts: Verdict[] = [];
      for (const each of planned) {
        verdicts.push({ ...verdictOn(each), ...(!each.isRefused && (await retag(applier, providers, each, cluster))) });
      }
      return verdicts;
    },
  };
}

function verdictOn({ item, isRefused, reason }: Transfer): Verdict {
  return { ...rowOf(item), result: isRefused ? 'refused' : 'planned', reason };
}

async function retag(
  applier: Applier,
  providers: readonly ProviderWorker[],
  { item, to: pool }: Transfer,
  cluster: string,
): Promise<Partial<Verdict>> {
  const [owner, to] = [
    { cluster: item.cluster ?? '', pool: item.pool },
    { cluster, pool },
  ];
  const call: ProviderCall = { type: 'retag', provider: item.provider, subject: item.id, owner, to };
  for (let isSent = false; !isSent;) {
    const { isDone, error } = await applyNow(applier, { calls: [call], actions: [], changes: [] });
    if (error) return { result: 'failed', reason: error.message };
    isSent = isDone;
  }
  const worker = workerFor(call, providers);
  const failure = worker.backoffs.get(item.id);
  if (failure) return { result: 'failed', reason: failure.message };
  const { block } = worker.observed.get(item.id) ?? {};
  return block && isOwnedBy(block, to)
    ? { result: 'taken over', ...to }
    : { result: 'refused', reason: 'it is gone, or its tags have changed meanwhile' };
}
