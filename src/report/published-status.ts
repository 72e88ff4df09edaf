// The ConfigMap in which the controller publishes its conditions, for commands that have only a kubeconfig.
import type { V1ConfigMap } from '@kubernetes/client-node';
import * as z from 'zod';
import type { Config } from '../config/config.ts';
import { append } from '../core/collections.ts';
import { type Condition, isProviderFault } from '../core/condition.ts';
import type { Reason } from '../core/reasons.ts';
import { CONFIG_MAP, isOurs, OUR_LABEL, type Resource, type Write } from '../kube/cluster.ts';
import type { Problems } from '../plan/status/problems.ts';
import { storedJson } from '../schema/validate.ts';
import { OUTLINE, type Outline } from './outline.ts';

export const STATUS_NAME = 'poolsync-status';
/** On the Lease: the holder's identity, for as long as that holder keeps the status current. */
export const PUBLISHER_ANNOTATION = 'poolsync.io/status-by';
export const MOST_STATUS_BYTES = 256 * 1024;
const KEY = 'status.json';
const LONGEST_TEXT = 1024;

/** One cause, with all that it concerns. */
const GROUP = z.object({
  // A newer controller may know more reasons than this program does.
  reason: z.string().transform((reason) => reason as Reason),
  severity: z.enum(['info', 'warning', 'error']),
  message: z.string(),
  fix: z.string(),
  /** Each as `KIND NAMESPACE/NAME`. */
  objects: z.array(z.string()),
});

const STATUS = z.object({
  version: z.literal(1),
  changedAt: z.string(),
  target: z.looseObject({ type: z.string() }),
  leaderElection: z.boolean(),
  outline: OUTLINE,
  problems: z.array(GROUP),
  /** Only waits that have a lasting cause. Otherwise every new Service would cost two writes. */
  waiting: z.array(GROUP),
  /** How many conditions did not fit. */
  omitted: z.number(),
});

export type PublishedStatus = z.infer<typeof STATUS>;
export type StatusContent = Omit<PublishedStatus, 'changedAt'>;
type Group = z.infer<typeof GROUP>;

export interface StoredStatus {
  readonly ours: boolean;
  /** Undefined if it cannot be read. */
  readonly status: PublishedStatus | undefined;
}

export function statusResource(namespace: string): Resource<StoredStatus> {
  return { ...CONFIG_MAP, namespace, name: STATUS_NAME, read: readStatusObject };
}

export function readStatusObject(object: V1ConfigMap): StoredStatus {
  return { ours: isOurs(object), status: storedJson(STATUS, object.data?.[KEY]) };
}

export function statusContent({ target, leaderElection }: Config, full: Outline, found: Problems): StatusContent {
  let room = MOST_STATUS_BYTES - 1024;
  const fits = (part: unknown): boolean => (room -= Buffer.byteLength(JSON.stringify(part)) + 1) >= 0;
  const settings = { ...target.settings, type: target.type };
  fits(settings);
  const outline = { ...full, prices: full.prices.filter(fits), pools: full.pools.filter(fits) };

  const lasting = found.waiting.filter(({ severity }) => severity !== 'info');
  const isWait = new Set<Condition>(lasting);
  const [problems, waiting] = [new Map<string, Group>(), new Map<string, Group>()];
  let omitted = found.conditions.length + lasting.length;
  for (const condition of byImportance([...found.conditions, ...lasting])) {
    const { reason, severity, scope } = condition;
    const [message, fix] = [condition.message.slice(0, LONGEST_TEXT), condition.fix.slice(0, LONGEST_TEXT)];
    const groups = isWait.has(condition) ? waiting : problems;
    const key = `${reason} ${message} ${fix}`;
    const group = groups.get(key) ?? { reason, severity, message, fix, objects: [] };
    const object = `${scope.kind} ${scope.namespace}/${scope.name}`;
    if (!(groups.has(key) || fits(group)) || !fits(object)) break;
    group.objects.push(object);
    groups.set(key, group);
    omitted--;
  }
  const listed = { problems: [...problems.values()], waiting: [...waiting.values()] };
  return { version: 1, target: settings, leaderElection, outline, ...listed, omitted };
}

/** What concerns a pool goes first. Then namespaces take turns, so that one team's flood hides nobody else's Service. */
function byImportance(conditions: readonly Condition[]): Condition[] {
  const byNamespace = new Map<string, Condition[]>();
  for (const each of conditions) append(byNamespace, each.scope.kind === 'Service' ? each.scope.namespace : '', each);
  const nameOf = ({ scope, reason }: Condition): string => `${scope.namespace}/${scope.name} ${reason}`;
  const inOrder = (a: Condition, b: Condition): number => Number(nameOf(a) > nameOf(b)) - Number(nameOf(a) < nameOf(b));
  return [...byNamespace]
    .flatMap(([namespace, own]) => own.sort(inOrder).map((each, turn) => ({ each, turn: namespace ? turn : -1 })))
    .sort((a, b) => a.turn - b.turn || inOrder(a.each, b.each))
    .map(({ each }) => each);
}

export function conditionsIn(groups: readonly Group[]): Condition[] {
  return groups.flatMap(({ objects, ...cause }) =>
    objects.map((object) => {
      const [, kind = '', namespace = '', name = ''] = /^(\S*) ([^/]*)\/(.*)$/.exec(object) ?? [];
      return { ...cause, scope: { apiVersion: '', kind, namespace, name } };
    }),
  );
}

/** Undefined if `stored` says the same already. */
export function statusWrite(
  namespace: string,
  stored: StoredStatus | undefined,
  content: StatusContent,
  now: number,
): Write | undefined {
  const status = { ...content, changedAt: new Date(now).toISOString() };
  if (stored?.status && gistOf(stored.status) === gistOf(STATUS.parse(status))) return undefined;
  const data = { [KEY]: JSON.stringify(status) };
  const at = { kind: CONFIG_MAP, namespace, name: STATUS_NAME };
  return stored
    ? { ...at, verb: 'merge', body: { data } }
    : { ...at, verb: 'create', body: { metadata: { name: STATUS_NAME, namespace, labels: OUR_LABEL }, data } };
}

/** A provider may word one fault differently each time, which is no change. */
function gistOf(status: PublishedStatus): string {
  const gist = (group: Group): Group => (isProviderFault(group.reason) ? { ...group, message: '' } : group);
  const { problems, waiting } = status;
  return JSON.stringify({ ...status, changedAt: '', problems: problems.map(gist), waiting: waiting.map(gist) });
}
