// Nodes, reduced to little enough that thousands fit, and that their frequent status updates change no record.
import type { V1Node } from '@kubernetes/client-node';
import { type Address, parseAddress } from '../addresses/address.ts';
import type { ClusterView, Resource } from './cluster.ts';

export interface NodeRecord {
  readonly name: string;
  /** False only once its Ready condition says otherwise. */
  readonly isReady: boolean;
  readonly addresses: readonly Address[];
}

export const NODES: Resource<NodeRecord> = {
  apiVersion: 'v1',
  kind: 'Node',
  plural: 'nodes',
  optionalFor: "keep Services off the Nodes' addresses",
  isNeededToRun: true,
  isSlowToChange: true,
  read: ({ metadata, status }: V1Node) => ({
    name: metadata?.name ?? '',
    isReady: !status?.conditions?.some((each) => each.type === 'Ready' && each.status !== 'True'),
    addresses: (status?.addresses ?? [])
      .map(({ address }) => parseAddress(address))
      .filter((each) => each !== undefined),
  }),
};

export function nodesNotReady(cluster: ClusterView): Set<string> {
  return new Set(cluster.records(NODES).flatMap(({ name, isReady }) => (isReady ? [] : name)));
}
