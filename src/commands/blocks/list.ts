// `poolsync blocks list`: what the providers hold under our tags, and what the ledger adds to that.
import { setTimeout as sleep } from 'node:timers/promises';
import { sizeOf } from '../../addresses/range.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import type { Config } from '../../config/config.ts';
import { identify } from '../../kube/identity.ts';
import { UnreadableLedger } from '../../ledger/store.ts';
import type { Snapshot } from '../../plan/on-request.ts';
import { isLeftover } from '../../plan/policies.ts';
import { monthlyCost } from '../costs.ts';
import { inspect, listProviders, type Setup } from '../inspection.ts';
import { displayState } from '../status/report.ts';
import { listBlocks, type ListedBlock, ownerNamed } from './listed-blocks.ts';
import { type BlockRow, rowOf } from './proposal.ts';
import { checkListings, readSnapshot, type Remark } from './reading.ts';
import { useOf } from './refusals.ts';

/** With `--all`, a cluster serves only to mark its own blocks, and may well be gone. */
const IDENTIFY_MS = 5000;

export interface ListRequest {
  readonly all?: boolean;
  readonly clusterId?: string;
}

export interface BlockDetails extends BlockRow {
  readonly origin: ListedBlock['kind'];
  readonly state: string;
  readonly leftover: boolean | null;
  readonly use: string | null;
  readonly monthlyCost: number | null;
}

export interface BlockList {
  readonly report: { readonly cluster: string | null; readonly blocks: BlockDetails[] };
  /** Whether it is the list of this cluster's blocks, which has what the ledger knows. */
  readonly isOwnOnly: boolean;
  readonly isComplete: boolean;
}

export async function readBlockList(
  { source, client }: Setup,
  request: ListRequest,
  remark: Remark,
): Promise<BlockList> {
  const config = await source.loadWithProviders();
  const isOwnOnly = !request.all && request.clusterId === undefined;
  const inspection = isOwnOnly ? await inspect(client(), config) : undefined;
  const identified = async (): Promise<string> => (inspection?.scope.identity ?? (await identify(client()))).id;
  const [providers, cluster] = await Promise.all([
    listProviders(config),
    Promise.race([identified().catch(() => null), sleep(IDENTIFY_MS, null)]),
  ]);

  let snapshot: Snapshot | undefined;
  try {
    snapshot = inspection && (await readSnapshot(inspection, providers));
  } catch (error) {
    if (!(error instanceof UnreadableLedger)) throw error;
    remark(`only the providers' tags are shown. ${error.message}`);
  }
  const all = listBlocks(providers, snapshot);
  const { clusterId = cluster } = request;
  const owner = clusterId === null || clusterId === cluster ? cluster : ownerNamed(all, clusterId);
  const blocks = all
    .filter((item) => (request.all ? item.kind !== 'foreign' : item.cluster === owner))
    .map((item) => detailsOf(item, config, snapshot));
  const isComplete = checkListings(providers, remark) && (snapshot !== undefined || !isOwnOnly);
  return { report: { cluster, blocks }, isOwnOnly, isComplete };
}

function detailsOf(item: ListedBlock, config: Config, snapshot: Snapshot | undefined): BlockDetails {
  const { kind, state, cidr, provider, pool } = item;
  const isCharged = kind !== 'adopted' && state !== 'gone' && cidr !== undefined;
  return {
    ...rowOf(item),
    origin: kind,
    state: (snapshot && stateOf(snapshot, item)) ?? state,
    leftover: snapshot ? isLeftover(snapshot.context.policies, pool) : null,
    use: (snapshot && useOf(snapshot, item)) ?? null,
    monthlyCost: isCharged ? monthlyCost(config.providers.get(provider)?.pricePerAddress, Number(sizeOf(cidr))) : null,
  };
}

function stateOf({ context, inventory }: Snapshot, { id, source, pool, cidr }: ListedBlock): string | undefined {
  const record = inventory.pools.get(pool)?.record.blocks.find((each) => each.id === id && each.source === source);
  const entries = cidr ? context.listingsNear(cidr).filter((listing) => listing.pool === pool) : [];
  return record && displayState(record, new RangeSet(entries.map(({ range }) => range)));
}
