// An order's id also says which install placed it, since the other tags are alike for two installs in one cluster. It is
// `x`, four characters for the target's namespace, four for the cluster, and a random rest. Ids of 0.1.0 have no marks.
import { createHash } from 'node:crypto';
import type { Block } from './contract.ts';

/** The namespace holds the ledger and the Lease, so there is one install for each. */
export interface Install {
  readonly cluster: string;
  readonly namespace: string;
}

const MARKED = /^x([\da-z]{4})[\da-z]{4}(?=[\da-z])/;
const LONGEST_ID = 20;

export function orderIdFor(install: Install, random: string): string {
  return (marksOf(install) + random).slice(0, LONGEST_ID);
}

export function isMarked(order: string | undefined): boolean {
  return MARKED.test(order ?? '');
}

export function isOrderOf(install: Install, order: string | undefined): boolean {
  return order?.startsWith(marksOf(install)) ?? false;
}

/** The id for a block that `install` takes over. The `t` is no digit of a random rest, so it outlasts a lost ledger as a mark. */
export function handedTo(install: Install, order: string): string {
  return orderIdFor(install, `t${order.replace(MARKED, '').replace(/^t/, '')}`);
}

export function isHandedOver(order: string | undefined): boolean {
  return /^x[\da-z]{8}t/.test(order ?? '');
}

/** Names the owner of another install's block `CLUSTER/MARK`, so that it is kept apart just as another cluster's is. */
export function asSeenFrom(namespace: string, block: Block): Block {
  const { owner } = block;
  const mark = MARKED.exec(owner?.order ?? '')?.[1];
  if (!owner?.cluster || mark === undefined || mark === markOf(namespace)) return block;
  return { ...block, owner: { ...owner, cluster: `${owner.cluster}/${mark}` } };
}

/** The cluster in an owner's name, without the mark of an install. */
export function clusterIn(owner: string): string {
  return owner.replace(/\/.*/, '');
}

function marksOf({ cluster, namespace }: Install): string {
  return `x${markOf(namespace)}${markOf(cluster)}`;
}

function markOf(name: string): string {
  return (createHash('sha256').update(name).digest().readUInt32BE() % 36 ** 4).toString(36).padStart(4, '0');
}
