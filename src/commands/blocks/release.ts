// `poolsync blocks release`: picks the blocks that were asked for, and says which of them may go.
import type { Config } from '../../config/config.ts';
import { formatDuration } from '../../core/durations.ts';
import { messageOf, UsageError } from '../../core/errors.ts';
import type { KubeClient } from '../../kube/client.ts';
import { NoClusterError } from '../../kube/kubeconfig.ts';
import { leaseHolder } from '../../kube/lease.ts';
import { keyOf, type Snapshot } from '../../plan/on-request.ts';
import { isLeftover } from '../../plan/policies.ts';
import { validate } from '../../schema/validate.ts';
import { duration } from '../../schema/values.ts';
import { inspect, type Inspection, listProviders, type Setup } from '../inspection.ts';
import { type Outcome, releaseForeign, releaseOwn } from './carry-out.ts';
import { findBlock, listBlocks, type ListedBlock, ownerNamed } from './listed-blocks.ts';
import { type Proposal, rowOf, type Verdict } from './proposal.ts';
import { checkListings, readSnapshot, type Remark } from './reading.ts';
import { type ControllerState, isInService, refusals } from './refusals.ts';

export interface ReleaseRequest {
  readonly leftover?: boolean;
  readonly clusterId?: string;
  readonly grace?: string;
  readonly stopped?: boolean;
  /** False after `--no-cluster`. */
  readonly cluster: boolean;
  readonly context?: string;
  readonly yes?: boolean;
}

/** `names` are ids or CIDRs. */
export async function proposeRelease(
  { source, client }: Setup,
  request: ReleaseRequest,
  names: readonly string[],
  remark: Remark,
): Promise<Proposal> {
  const { leftover, clusterId } = request;
  if (names.length === 0 && !leftover && clusterId === undefined)
    throw new UsageError('say what to release: ids or CIDRs, --leftover, or --cluster-id ID');
  if (clusterId === undefined && !request.cluster) throw new UsageError('--no-cluster needs --cluster-id ID');
  const loaded = await source.load();
  const graceMs = request.grace === undefined ? loaded.releaseGrace : validate(duration, request.grace, '--grace');
  const config = { ...loaded, releaseGrace: graceMs };
  source.requireProviders(config);

  const inspection = await clusterAtHand(request, config, client);
  const providers = await listProviders(config);
  const snapshot = inspection && (await readSnapshot(inspection, providers));
  const all = listBlocks(providers, snapshot);
  const named = clusterId ?? (inspection as Inspection).scope.identity.id;
  const own = inspection?.scope.identity.id === named ? inspection : undefined;
  const cluster = own ? named : ownerNamed(all, named);

  const isComplete = checkListings(providers, remark) || names.length > 0;
  const isSwept = (item: ListedBlock): boolean =>
    item.cluster === cluster &&
    (leftover && snapshot ? isLeftover(snapshot.context.policies, item.pool) : names.length === 0);
  const items = [...new Set([...names.map((name) => findBlock(all, name, cluster)), ...all.filter(isSwept)])];

  const isAtStake = own && snapshot && items.some((item) => isInService(snapshot, item));
  const controller = isAtStake ? await controllerState(client(), config, request, remark) : 'unknown';
  const judge = (some: readonly ListedBlock[], view: Snapshot | undefined): (string | undefined)[] =>
    refusals(some, { cluster, providers, snapshot: view, controller });
  const relist = async (): Promise<Snapshot | undefined> => {
    await inspection?.cache.refresh();
    return inspection && readSnapshot(inspection, providers);
  };
  // Looking at the Lease takes a while, in which the controller may have read a changed config.
  const refused = judge(items, typeof controller === 'object' ? await relist() : snapshot);
  const chosen = items.filter((_, index) => refused[index] === undefined);
  const verdicts = items.map((item, index) => verdictOn(item, refused[index], own && graceMs));
  if (!own && chosen.length > 0) remark(`nothing here can tell whether cluster ${cluster} still uses its blocks`);

  async function release(): Promise<ReadonlyMap<string, Outcome>> {
    if (own) return releaseOwn(own, providers, chosen, controller, remark);
    // The question may have been open for long.
    const refusedNow = judge(chosen, await relist());
    const outcomes = new Map<string, Outcome>();
    for (const [index, item] of chosen.entries()) {
      const reason = refusedNow[index];
      outcomes.set(keyOf(item), reason ? { result: 'refused', reason } : await releaseForeign(providers, item, remark));
    }
    return outcomes;
  }
  // With no block to ask about, an order of a removed pool that brought none may still keep that pool in the ledger.
  if (leftover && items.length === 0 && request.yes) await release();
  return {
    verdicts,
    isComplete,
    carryOut: async () => {
      const outcomes = await release();
      return items.map((item, index) => ({ ...(verdicts[index] as Verdict), ...outcomes.get(keyOf(item)) }));
    },
  };
}

/** Another cluster's blocks have no `graceMs`, since their pool is out of reach. */
function verdictOn(item: ListedBlock, refusal: string | undefined, graceMs: number | undefined): Verdict {
  if (refusal !== undefined) return { ...rowOf(item), result: 'refused', reason: refusal };
  const reason =
    graceMs !== undefined && item.cidr
      ? `leaves its pool, and is released after ${formatDuration(graceMs)}`
      : 'is released at once';
  return { ...rowOf(item), result: 'planned', reason };
}

/** Another cluster's blocks can be released without one. A cluster that does not answer may be that very one, though. */
async function clusterAtHand(
  { cluster, clusterId, context }: ReleaseRequest,
  config: Config,
  client: () => KubeClient,
): Promise<Inspection | undefined> {
  try {
    return cluster ? await inspect(client(), config) : undefined;
  } catch (error) {
    if (clusterId === undefined || context !== undefined) throw error;
    if (error instanceof NoClusterError) return undefined;
    throw new Error(`${messageOf(error)}\nif that cluster is gone for good, pass --no-cluster`, { cause: error });
  }
}

async function controllerState(
  client: KubeClient,
  config: Config,
  { stopped }: ReleaseRequest,
  remark: Remark,
): Promise<ControllerState> {
  const slow = setTimeout(() => remark('waiting to see whether the holder of the Lease is alive'), 3000);
  const holder = await leaseHolder(client, config.target.namespace).finally(() => clearTimeout(slow));
  if (holder !== undefined) return { holder };
  return config.leaderElection || stopped ? 'stopped' : 'unknown';
}
