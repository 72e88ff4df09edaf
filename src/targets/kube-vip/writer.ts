// The one write that brings every managed key of the ConfigMap in line.
import { formatRange, formatSpan, type Range, toCidrs } from '../../addresses/range.ts';
import { CONFIG_MAP, OUR_LABEL, type Write } from '../../kube/cluster.ts';
import type { ObjectRef } from '../../core/object-ref.ts';
import type { Change, Publication } from '../contract.ts';
import { editEntries, type Entry, sameEntries } from '../entry-list.ts';
import { takenOver } from '../gitops.ts';
import { ENTRY_NOTES, writeNotes } from '../entry-notes.ts';
import { type ConfigMapRecord, EMPTY_KEYS, GLOBAL, newKeyName, ownKey, type PoolKey } from './config-map.ts';

/** `serving` are all managed pools that are not retired, if that is known. */
export function configMapChanges(
  { namespace, name }: ObjectRef,
  configMap: ConfigMapRecord,
  publications: readonly Publication[],
  serving: ReadonlySet<string> | undefined,
): Change[] {
  const edits = publications.map((publication) => ({
    pool: publication.policy.name,
    values: newValues(configMap, publication),
  }));
  const pools = edits.filter(({ values }) => values.length > 0).map(({ pool }) => pool);
  // All keys share the label, which ends every take-over. So it waits for any that is held back.
  const policies = publications.map(({ policy }) => policy);
  const taken = policies.some(({ heldBack }) => heldBack) ? [] : policies.filter(({ isTakingOver }) => isTakingOver);
  const edited = new Map(edits.flatMap(({ values }) => values));
  const emptyKeys = keepEmptyKeys(configMap, edited, serving);
  const data = Object.fromEntries([...edited].filter(([key, value]) => value !== (configMap.data.get(key) ?? null)));
  if (Object.keys(data).length + taken.length === 0) return [];

  const annotations = {
    [ENTRY_NOTES]: writeNotes(
      configMap.notes,
      publications.filter(({ policy }) => pools.includes(policy.name)),
    ),
    ...(emptyKeys.length > 0 && { [EMPTY_KEYS]: emptyKeys.join() }),
  };
  const at = { kind: CONFIG_MAP, namespace, name };
  const write: Write =
    configMap.uid === undefined
      ? {
          ...at,
          verb: 'create',
          body: {
            apiVersion: 'v1',
            kind: 'ConfigMap',
            metadata: { namespace, name, labels: OUR_LABEL, annotations },
            data,
          },
        }
      : {
          ...at,
          verb: 'merge',
          body: {
            metadata: {
              resourceVersion: configMap.resourceVersion,
              annotations: configMap.emptyKeys.length > 0 ? { [EMPTY_KEYS]: null, ...annotations } : annotations,
              ...(taken.length > 0 && { labels: OUR_LABEL }),
            },
            data,
          },
        };
  const actions = taken.map((policy) => takenOver(policy.name, `its key of ConfigMap ${name}`));
  return [{ key: `ConfigMap ${name}`, pools, steps: [{ write, actions }] }];
}

/**
 * A namespace without a key is served from the global one, where its Services would get addresses that are not meant for
 * them. An empty key makes them wait instead. This adds and removes such keys in `edited`, and returns their names.
 */
function keepEmptyKeys(
  configMap: ConfigMapRecord,
  edited: Map<string, string | null>,
  serving: ReadonlySet<string> | undefined,
): string[] {
  const valueOf = (key: string): string | undefined =>
    edited.has(key) ? (edited.get(key) ?? undefined) : configMap.data.get(key);
  const ours = configMap.emptyKeys.filter((key) => valueOf(key) === '');
  if (!serving) return ours;
  for (const key of ours) edited.set(key, null);
  if (valueOf(`cidr-${GLOBAL}`) === undefined && valueOf(`range-${GLOBAL}`) === undefined) return [];
  const missing = [...serving]
    .filter((pool) => pool !== GLOBAL && valueOf(`cidr-${pool}`) === undefined)
    .map((pool) => newKeyName(configMap, pool))
    .filter((key) => valueOf(key) === undefined);
  for (const key of missing) edited.set(key, '');
  return missing;
}

/** Null removes a key. */
function newValues(configMap: ConfigMapRecord, publication: Publication): [string, string | null][] {
  const pool = publication.policy.name;
  const name = newKeyName(configMap, pool);
  const home = ownKey(configMap, pool) ?? { key: name, pool, value: '', isCidrList: false, entries: [] };
  if (home.entries.some(({ range }) => !range)) return [];

  // If somebody adds cidr-shop, it hides range-shop. Our entries move to the new key, and must leave the hidden one.
  const hidden = [`cidr-${pool}`, `range-${pool}`].flatMap((each) =>
    each === home.key ? [] : (configMap.keys.get(each) ?? []),
  );
  return [home, ...hidden].flatMap((key): [string, string | null][] => {
    const wanted = key === home ? publication : { ...publication, entries: [] };
    const entries = editEntries(key.entries, wanted, (range) => format(key, range));
    if (sameEntries(entries, key.entries)) return [];
    // The allocator would still pick an empty key, and fail every allocation from it.
    const isRemoved = entries.length === 0 && (publication.created || key !== home);
    return [[key.key, isRemoved ? null : entries.map(({ text }) => text).join(',')]];
  });
}

function format({ isCidrList }: PoolKey, range: Range): Entry[] {
  if (!isCidrList) return [{ text: formatSpan(range), range }];
  return toCidrs(range).map((cidr) => ({ text: formatRange(cidr), range: cidr }));
}
