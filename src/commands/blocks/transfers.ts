// Which of a lost cluster's blocks go to which pool here, and what speaks against it.
import { familyOf } from '../../addresses/address.ts';
import { sizeOf } from '../../addresses/range.ts';
import { poolSection } from '../../config/pool.ts';
import { validate } from '../../schema/validate.ts';
import { unknownName } from '../../schema/values.ts';
import { UsageError } from '../../core/errors.ts';
import { providerOf } from '../../providers/state.ts';
import { billedAddresses, isBilled } from '../../ledger/types.ts';
import { isManaged } from '../../plan/policies.ts';
import { keyOf, type Snapshot } from '../../plan/on-request.ts';
import type { ListedBlock } from './listed-blocks.ts';
import { poolsListing } from './refusals.ts';

export interface Transfer {
  readonly item: ListedBlock;
  readonly to: string;
  readonly isRefused: boolean;
  /** What will become of it, or why nothing will. */
  readonly reason: string;
}

/** `pools` are names or `OLD=NEW`; none means all. Throws a UsageError. */
export function transfers(snapshot: Snapshot, items: readonly ListedBlock[], pools: readonly string[]): Transfer[] {
  const known = [...new Set(items.map(({ pool }) => pool))];
  const renaming = new Map(
    pools.map((typed) => {
      const [from = '', to = from] = typed.split(/=(.*)/).map((name) => name.trim());
      if (!known.includes(from)) throw new UsageError(`--pool: ${unknownName('pool', from, known)}`);
      return [from, validate(poolSection, { name: to, provider: 'any' }, `--pool ${typed}`).name];
    }),
  );
  const added = new Map<string, number>();
  return items.flatMap((item): Transfer[] => {
    const to = pools.length === 0 ? item.pool : renaming.get(item.pool);
    if (to === undefined) return [];
    const refusal = refusalOf(snapshot, item, to, added);
    return [{ item, to, isRefused: refusal !== undefined, reason: refusal ?? prospect(snapshot, to) }];
  });
}

/** `added` counts the addresses that earlier transfers bring, by pool and family. */
function refusalOf(snapshot: Snapshot, item: ListedBlock, to: string, added: Map<string, number>): string | undefined {
  const { cidr, block } = item;
  if (to === '') return 'its tags name no pool: pass --pool =NAME';
  const other = poolsListing(snapshot.context, cidr).find((name) => name !== to);
  if (other !== undefined) return `it stands in pool ${other} here: take it out, or pass --pool ${item.pool}=${other}`;
  const isElsewhere = snapshot.context.providers
    .filter((provider) => providerOf(item, [provider]))
    .every(({ observed }) => observed.get(item.id)?.block?.local === false);
  if (block && isElsewhere)
    return `it does not work where provider ${item.provider} is set to order: release it instead`;

  const pool = snapshot.inventory.pools.get(to);
  // A restored ledger has counted the block already.
  const isCounted = pool?.record.blocks.some((each) => keyOf(each) === keyOf(item) && isBilled(each));
  if (!pool || !cidr || isCounted) return undefined;
  const family = familyOf(cidr.first);
  const more = (added.get(`${to} ${family}`) ?? 0) + Number(sizeOf(cidr));
  if (billedAddresses(pool.record, family) + more > pool.policy.maxAddresses)
    return `pool ${to} would pass its maxAddresses of ${pool.policy.maxAddresses}: raise that first`;
  added.set(`${to} ${family}`, more);
  return undefined;
}

function prospect(snapshot: Snapshot, to: string): string {
  if (!isManaged(snapshot.context.policies, to)) return `is left over until pool ${to} is declared or annotated here`;
  const when = snapshot.inventory.pools.get(to)?.awaitsTakeOver ? 'within seconds' : 'at the next resync';
  return `joins pool ${to} ${when}, and is kept until a Service has used it`;
}
