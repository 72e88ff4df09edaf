// `poolsync blocks release`: hands blocks back on request.
import { type Books } from '../commands/blocks/books.ts';
import { findItem, inventory, type Item, keyOf } from '../commands/blocks/inventory.ts';
import { type ControllerState, isInService, refusals } from '../commands/blocks/refusals.ts';
import type { Outcome } from '../commands/blocks/release.ts';
import type { Config } from '../config/config.ts';
import { validate } from '../schema/validate.ts';
import { duration } from '../schema/values.ts';
import { formatDuration } from '../core/durations.ts';
import { messageOf, UsageError } from '../core/errors.ts';
import type { KubeClient } from '../kube/client.ts';
import { leaseHolder } from '../kube/lease.ts';
import { isLeftover } from '../plan/policies.ts';
import { releaseOwn, releaseUnbooked } from '../commands/blocks/hand-back.ts';
import { checkListings, propose, readBooks, rowOf, type Verdict } from './blocks-view.ts';
import { inspect, type Inspection, listProviders, setUp } from '../commands/inspection.ts';
import type { ReleaseOptions } from './options.ts';
import { remark } from './output.ts';

export async function release(options: ReleaseOptions, names: string[]): Promise<number> {
  const { leftover, clusterId } = options;
  if (names.length === 0 && !leftover && clusterId === undefined)
    throw new UsageError('say what to release: ids or CIDRs, --leftover, or --cluster-id ID');
  if (clusterId === undefined && !options.cluster) throw new UsageError('--no-cluster needs --cluster-id ID');
  const { source, client } = setUp(options);
  const config = await source.load();
  const graceMs = options.grace === undefined ? config.releaseGrace : validate(duration, options.grace, '--grace');
  source.requireProviders(config);

  const inspection = await clusterAtHand(options, config, client);
  const providers = await listProviders(config);
  const books = inspection && (await readBooks(inspection, providers));
  const cluster = clusterId ?? (inspection as Inspection).scope.identity.id;
  const isOwn = inspection?.scope.identity.id === cluster;

  const all = inventory(providers, books);
  const isComplete = checkListings(providers);
  const isSwept = (item: Item): boolean =>
    item.cluster === cluster && (leftover && books ? isLeftover(books.policies, item.pool) : names.length === 0);
  const items = [...new Set([...names.map((name) => findItem(all, name, cluster)), ...all.filter(isSwept)])];

  const isAtStake = isOwn && books !== undefined && items.some((item) => isInService(books, item));
  const controller = isAtStake ? await controllerState(client(), config, options) : 'unknown';
  const judge = (some: readonly Item[], view: Books | undefined): (string | undefined)[] =>
    refusals(some, { cluster, providers, books: view, controller });
  // Looking at the Lease takes a while, in which the controller may have read a changed config.
  let current = books;
  if (inspection && typeof controller === 'object') {
    await inspection.mirror.refresh();
    current = await readBooks(inspection, providers);
  }
  const objections = judge(items, current);
  const chosen = items.filter((_, index) => objections[index] === undefined);
  const verdicts = items.map((item, index): Verdict => {
    const reason = objections[index];
    if (reason !== undefined) return { ...rowOf(item), result: 'refused', reason };
    const isGraceful = isOwn && item.cidr !== undefined;
    const course = isGraceful
      ? `leaves its pool, and is released after ${formatDuration(graceMs)}`
      : 'is released at once';
    return { ...rowOf(item), result: 'planned', reason: course };
  });
  if (!isOwn && chosen.length > 0) remark(`nothing here can tell whether cluster ${cluster} still uses its blocks`);

  async function handBack(): Promise<ReadonlyMap<string, Outcome>> {
    if (inspection && isOwn) return releaseOwn(inspection, providers, { items: chosen, controller, graceMs });
    // The question may have been open for long.
    await inspection?.mirror.refresh();
    return releaseUnbooked(providers, chosen, judge(chosen, inspection && (await readBooks(inspection, providers))));
  }
  const code = await propose(options, {
    verdicts,
    nothing: 'No blocks to release.',
    question: (blocks) => `Release ${blocks}? A provider may never give the same addresses again.`,
    carryOut: async () => {
      const outcomes = await handBack();
      return items.map((item, index) => ({ ...(verdicts[index] as Verdict), ...outcomes.get(keyOf(item)) }));
    },
  });
  // An order of a removed pool that brought no block would keep the pool on the books.
  if (leftover && inspection && items.length === 0 && options.yes) await handBack();
  return isComplete || names.length > 0 ? code : Math.max(code, 1);
}

/** Another cluster's blocks can be released without one. A cluster that does not answer may be that very one, though. */
async function clusterAtHand(
  { cluster, clusterId, context }: ReleaseOptions,
  config: Config,
  client: () => KubeClient,
): Promise<Inspection | undefined> {
  try {
    return cluster ? await inspect(client(), config) : undefined;
  } catch (error) {
    if (clusterId === undefined || context !== undefined) throw error;
    if (error instanceof UsageError && error.message.startsWith('no cluster is configured')) return undefined;
    throw new Error(`${messageOf(error)}\nif that cluster is gone for good, pass --no-cluster`, { cause: error });
  }
}

async function controllerState(client: KubeClient, config: Config, options: ReleaseOptions): Promise<ControllerState> {
  const slow = setTimeout(() => remark('waiting to see whether the holder of the Lease is alive'), 3000);
  const holder = await leaseHolder(client, config.target.namespace).finally(() => clearTimeout(slow));
  if (holder !== undefined) return { holder };
  return config.leaderElection || options.stopped ? 'stopped' : 'unknown';
}
