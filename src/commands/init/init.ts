// `poolsync init`: finds the load balancer, and drafts the config that takes its pools over in place. It writes nothing.
import { formatAddress } from '../../addresses/address.ts';
import { formatRange, parseRange, type Range } from '../../addresses/range.ts';
import { indexRanges } from '../../addresses/range-index.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { readConfig } from '../../config/config.ts';
import { readConfigFile } from '../../config/file.ts';
import { append } from '../../core/collections.ts';
import { textOf } from '../../core/condition.ts';
import { UsageError } from '../../core/errors.ts';
import { type ClusterView, KubeError, type Resource } from '../../kube/cluster.ts';
import { readWorkload, WORKLOAD_KINDS } from '../../kube/workloads.ts';
import { ledgerIn, ledgerResource } from '../../ledger/store.ts';
import type { Ledger } from '../../ledger/types.ts';
import { resolvePolicies } from '../../plan/policies.ts';
import type { Observation, TargetType } from '../../targets/contract.ts';
import type { FoundPool, Install, Survey } from '../../targets/discovery.ts';
import { TARGET_TYPES, targetNamed } from '../../targets/registry.ts';
import { idOf, type Service } from '../../targets/service.ts';
import { type Draft, writeDraft } from './draft.ts';

export interface InitRequest {
  readonly reserve?: boolean;
  readonly values?: boolean;
  readonly target?: string;
  readonly namespace?: string;
}

interface Found extends Install {
  readonly type: TargetType;
}

/** `warnings` say what stands in the way of the config. Those that it can hold are among its comments too. */
export async function initialConfig(
  read: <T>(resource: Resource<T>) => Promise<T[]>,
  request: InitRequest,
): Promise<{ text: string; warnings: string[] }> {
  const refusals: KubeError[] = [];
  const list: Survey['list'] = (resource) =>
    read(resource).catch((error: unknown) => {
      if (!(error instanceof KubeError) || (error.status !== 403 && error.status !== 404)) throw error;
      if (error.status === 403) refusals.push(error);
      return undefined;
    });
  const found = await findLoadBalancer(list, request);
  if (!found) {
    if (refusals[0]) throw refusals[0];
    const type = targetNamed(request.target);
    const remarks = [`No load balancer was found. Install ${type.title} first, or set target.type to yours.`];
    const target = { type: type.type, namespace: request.namespace };
    return { text: writeDraft({ type, target, pools: [], remarks }, request), warnings: remarks };
  }
  const config = readConfig({ target: { type: found.type.type, ...found.target } }, 'the load balancer', {});
  const { target } = config;
  const ledgers = ledgerResource(target);
  const listed = async (resource: Resource): Promise<[Resource, unknown[]]> => [
    resource,
    (await (resource.kind === 'Service' ? read(resource) : list(resource))) ?? [],
  ];
  const records = new Map(await Promise.all([...target.resources, ledgers].map(listed)));
  const view: ClusterView = { records: <T>(resource: Resource<T>) => (records.get(resource) ?? []) as T[] };
  const doubts = refusals
    .slice(0, 1)
    .map(
      ({ operation = 'see everything' }) =>
        `You may not ${operation}, so this may be incomplete. Run it as an administrator.`,
    );
  const ledger = ledgerIn(view.records(ledgers)[0]) ?? [];
  return draftFor({ ...found, remarks: [...found.remarks, ...doubts] }, target.observe(view), ledger, request);
}

function draftFor(
  found: Found,
  observation: Observation,
  ledger: Ledger,
  request: InitRequest,
): { text: string; warnings: string[] } {
  const pools = found.pools.map((pool) => withWithheld(pool, ledger));
  const holders = holdersByPool(pools, observation.services);
  const tools = new Map<string, string[]>();
  for (const { name } of pools) {
    const { gitOpsTool } = observation.pool(name);
    if (gitOpsTool !== undefined) append(tools, gitOpsTool, name);
  }
  const draft: Draft = {
    type: found.type,
    target: { type: found.type.type, ...found.target, ...classByHolders(found, [...holders.values()].flat()) },
    pools: pools.map((pool) => ({
      ...pool,
      reservations: request.reserve ? reservationsIn(pool, holders.get(pool.name) ?? []) : [],
    })),
    remarks: [
      ...[...tools].map(
        ([tool, names]) =>
          `${tool} manages ${names.join(', ')}, and would undo what poolsync writes. Make it let go first, without deleting anything: see "Take over an existing pool" in the manual.`,
      ),
      ...ledger
        .filter(({ blocks }) => blocks.length > 0)
        .map(({ name }) => `poolsync adds blocks to pool ${name} already. Keep your config, and copy from this one.`),
      ...found.remarks,
    ],
  };
  const obstacles = pools.length > 0 ? obstaclesTo(writeDraft(draft, request), observation, ledger) : [];
  const remarks = [...draft.remarks, ...obstacles];
  return { text: writeDraft({ ...draft, remarks }, request), warnings: remarks };
}

/** The one that has pools. Throws a UsageError if several have. */
async function findLoadBalancer(list: Survey['list'], request: InitRequest): Promise<Found | undefined> {
  const lists = await Promise.all(WORKLOAD_KINDS.map((kind) => list({ ...kind, read: readWorkload })));
  const workloads = lists.flatMap((each) => each ?? []);
  const survey: Survey = { workloads, list, isForNewCluster: request.reserve ?? false };
  const types = request.target === undefined ? TARGET_TYPES : [targetNamed(request.target)];
  const all = await Promise.all(
    types.map(async (type) => (await type.discovery.find(survey)).map((install) => ({ ...install, type }))),
  );
  const installs = all.flat().filter(({ target }) => (request.namespace ?? target.namespace) === target.namespace);
  const withPools = installs.filter(({ pools }) => pools.length > 0);
  // An allocator that runs goes before the objects that an earlier one has left behind.
  const deployed = withPools.filter(({ isDeployed }) => isDeployed);
  const [found, other] = deployed.length > 0 ? deployed : withPools;
  if (other) {
    const choices = withPools.map(({ type, target }) => `--target ${type.type} --namespace ${target.namespace}`);
    throw new UsageError(`several load balancers have pools: choose one with ${choices.join(', or ')}`);
  }
  return found ?? installs.find(({ isDeployed }) => isDeployed) ?? installs[0];
}

/** A pool that poolsync has taken over already shows only what is on offer. */
function withWithheld(pool: FoundPool, ledger: Ledger): FoundPool {
  const own = ledger.find(({ name }) => name === pool.name)?.addresses ?? [];
  if (own.length === 0) return pool;
  const recorded = new RangeSet(own);
  const addresses = [...own, ...rangesIn(pool).flatMap((range) => recorded.outside(range))].map(formatRange);
  return { ...pool, settings: { ...pool.settings, addresses } };
}

function rangesIn({ settings }: FoundPool): Range[] {
  return settings.addresses.flatMap((text) => parseRange(text) ?? []);
}

function holdersByPool(pools: readonly FoundPool[], services: readonly Service[]): Map<string, Service[]> {
  const poolAt = indexRanges(pools, rangesIn);
  const holders = new Map<string, Service[]>();
  for (const service of services.filter(({ loadBalancerClass }) => loadBalancerClass !== undefined))
    for (const pool of new Set(service.held.map(poolAt))) if (pool) append(holders, pool.name, service);
  return holders;
}

function reservationsIn(pool: FoundPool, holders: readonly Service[]): Draft['pools'][number]['reservations'] {
  const addresses = new RangeSet(rangesIn(pool));
  return holders
    .map((service) => ({
      service: idOf(service),
      addresses: service.held.filter((address) => addresses.has(address)).map(formatAddress),
    }))
    .sort((a, b) => (a.service < b.service ? -1 : 1));
}

/** Where the allocator is out of sight, its class is the one that all of its Services have. */
function classByHolders({ type, isDeployed }: Found, holders: readonly Service[]): object | undefined {
  const [loadBalancerClass, other] = new Set(holders.map((service) => service.loadBalancerClass));
  const isClear = !isDeployed && loadBalancerClass && other === undefined;
  return isClear && type.settings.safeParse({ type: type.type, loadBalancerClass }).success
    ? { loadBalancerClass }
    : undefined;
}

/** Reads the draft as `run` would, and tells why any pool would not be taken over. */
function obstaclesTo(text: string, observation: Observation, ledger: Ledger): string[] {
  try {
    const { managed, disabled } = resolvePolicies(readConfigFile(text, 'this config', {}), observation, ledger);
    return [...disabled.values(), ...managed.flatMap(({ heldBack }) => heldBack ?? [])].map(textOf);
  } catch (error) {
    if (error instanceof UsageError) return error.message.split('\n');
    throw error;
  }
}
