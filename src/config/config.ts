// Reads a config document: its top level, its target and its providers, and what must hold between them.
import * as z from 'zod';
import { RangeSet } from '../addresses/range-set.ts';
import { messageOf } from '../core/errors.ts';
import { NO_PROVIDER, type PoolInput } from '../core/pool-settings.ts';
import type { Environment, Provider } from '../providers/contract.ts';
import { PROVIDER_TYPES } from '../providers/registry.ts';
import { check, type Checked, type KeyPath, type Problem, refuse } from '../schema/validate.ts';
import {
  duration,
  flag,
  isMapping,
  listOf,
  parsed,
  price,
  section,
  text,
  unknownName,
  wholeNumber,
} from '../schema/values.ts';
import type { Target } from '../targets/contract.ts';
import { ADDRESS_ANNOTATIONS, TARGET_TYPES } from '../targets/registry.ts';
import { withSurroundings } from '../targets/surroundings.ts';
import { cleartextProblems, sharedVariableProblems } from './credential-routes.ts';
import { poolSection, type PoolSurroundings, validatePool } from './pool.ts';
import { ReservedSoFar } from './reservations.ts';
import { isSchedule } from './schedule.ts';

export interface Config {
  readonly target: Target;
  /** Has one named NO_PROVIDER if a pool does without. */
  readonly providers: ReadonlyMap<string, Provider>;
  readonly pools: readonly PoolInput[];
  readonly releaseGrace: number;
  readonly orderWindow: number;
  readonly resync: string;
  readonly leaderElection: boolean;
  readonly listen: Listen;
  /** All that it was read from, as JSON. */
  readonly document: string;
}

export const NOTHING_ON_OFFER: Provider = {
  source: '',
  offer: { families: [], smallestBlock: 1, largestBlock: 1, reservedPerBlock: 0, billed: false, space: new RangeSet() },
};

export interface Listen {
  readonly host: string | undefined;
  readonly port: number;
}

function readListen(typed: string): Listen | undefined {
  const [, bracketed, plain, port] = /^(?:(?:\[([0-9a-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(typed) ?? [];
  const host = bracketed ?? plain;
  return Number(port) <= 65_535 ? { host: host === '' ? undefined : host, port: Number(port) } : undefined;
}

/** The top level, given the schemas of the sections whose keys depend on their `type`. */
export function configSection(
  target: z.ZodType,
  provider: z.ZodType,
): z.ZodType<
  Omit<Config, 'target' | 'providers' | 'document'> & {
    target?: unknown;
    providers: Record<string, unknown>;
  }
> {
  return section({
    target: target.optional().describe('The load balancer to supply'),
    providers: z
      .record(z.string().min(1).max(63), provider, 'must map names of at most 63 characters to providers')
      .default({})
      .describe('Where addresses come from, by name'),
    pools: listOf(poolSection).default([]).describe('The pools that poolsync creates and owns'),
    releaseGrace: duration
      .prefault('2m')
      .describe('Between a block leaving its pool and its release; the load balancer must load the change by then'),
    orderWindow: duration
      .refine((ms) => ms > 0, 'must be longer than 0, or an order whose reply is lost would be placed twice')
      .prefault('2m')
      .describe('How long an unclear order is looked for; keep it above the time a provider takes to list a block'),
    resync: parsed((typed) => (isSchedule(typed) ? typed : undefined), 'a cron schedule, such as "*/5 * * * *"')
      .prefault('*/5 * * * *')
      .describe('When providers are listed: cron in UTC, with seconds if it has six fields'),
    leaderElection: flag
      .default(true)
      .describe('Whether to act only while holding the Lease; turn it off only for a single process'),
    listen: parsed(readListen, 'an address such as ":9150" or "127.0.0.1:9150"')
      .prefault(':9150')
      .describe('Serves /healthz, /readyz and /metrics; port 0 picks a free one'),
  });
}

/** Stands in for a missing config file: one provider of each type that the environment defines, named after its type. */
export function impliedDocument(environment: Environment): unknown {
  const implied = PROVIDER_TYPES.filter(({ impliedBy = [] }) => impliedBy.some((name) => environment[name]));
  return { providers: Object.fromEntries(implied.map(({ type }) => [type, { type }])) };
}

/** Throws an InvalidInput with every mistake: one section's do not hide another's. `origin` names the document. */
export function readConfig(document: unknown, origin: string, environment: Environment): Config {
  const top = check(configSection(z.unknown(), z.unknown()), document ?? {});
  const given = isMapping(document) ? document : {};
  const target = create(TARGET_TYPES, given.target, ['target'], (type, settings) =>
    withSurroundings(type.create(settings, ADDRESS_ANNOTATIONS), TARGET_TYPES),
  );
  const sections = Object.entries(isMapping(given.providers) ? given.providers : {}).map(([name, value]) => ({
    name,
    ...createProvider(name, value, environment),
  }));
  const providers = new Map(sections.map(({ name, value }) => [name, value]));
  const problems = [
    ...[top, target, ...sections].flatMap((each) => each.problems),
    ...sharedVariableProblems(providers),
    ...conflictsIn(Array.isArray(given.pools) ? given.pools : [], { providers, target: target.value }),
  ];
  if (problems.length > 0 || !top.value || !target.value) return refuse(origin, problems);
  if (top.value.pools.some(({ provider }) => provider === NO_PROVIDER)) providers.set(NO_PROVIDER, NOTHING_ON_OFFER);
  return {
    ...top.value,
    target: target.value,
    providers: providers as Map<string, Provider>,
    document: JSON.stringify(given),
  };
}

function createProvider(name: string, given: unknown, environment: Environment): Checked<Provider> {
  const path = ['providers', name];
  const { common, own } = splitProviderSection(given);
  const shared = check(commonProviderSection, common, path);
  const { allowCleartextToken, ...settingsOfAll } = shared.value ?? {};
  const { value, problems } = create(PROVIDER_TYPES, own, path, (type, settings) =>
    Object.assign(type.create(settings, environment), settingsOfAll),
  );
  const exposure = value && !allowCleartextToken ? cleartextProblems(name, value) : [];
  return { value, problems: [...problems, ...shared.problems, ...exposure] };
}

/** What is wrong between the pools, the providers and the target, going by those keys that are valid on their own. */
function conflictsIn(pools: readonly unknown[], surroundings: PoolSurroundings): Problem[] {
  const names = new Set<string>();
  const reserved = new ReservedSoFar();
  return pools.flatMap((given, index) => {
    const pool = validPartOf(given);
    if (!pool) return [];
    const found = [...validatePool(pool, surroundings), ...reserved.add(pool)];
    if (names.has(pool.name))
      found.push({ key: 'name', message: `"${pool.name}" is declared twice: rename or remove one` });
    names.add(pool.name);
    return found.map(({ key, message }) => ({ path: ['pools', index, key], message }));
  });
}

function validPartOf(pool: unknown): PoolInput | undefined {
  const { value, problems } = check(poolSection, pool);
  if (value || !isMapping(pool)) return value;
  const invalid = new Set(problems.map(({ path, unknownKey }) => path[0] ?? unknownKey));
  return check(poolSection, Object.fromEntries(Object.entries(pool).filter(([key]) => !invalid.has(key)))).value;
}

/** Finds a section's type, by default the first of `types`, validates the section as that, and builds it. */
function create<Type extends { type: string; settings: z.ZodType }, Built>(
  types: readonly Type[],
  value: unknown,
  path: KeyPath,
  build: (type: Type, settings: unknown) => Built,
): Checked<Built> {
  const given = value ?? {};
  if (!isMapping(given)) return { problems: [{ path, message: 'must be a mapping with a `type` key' }] };
  const typed = check(text, given.type ?? types[0]?.type, [...path, 'type']);
  const name = typed.value?.toLowerCase();
  if (name === undefined) return { problems: typed.problems };
  const found = types.find(({ type }) => type === name);
  if (!found) {
    const known = types.map(({ type }) => type);
    return { problems: [{ path: [...path, 'type'], message: unknownName('type', name, known) }] };
  }
  const { value: settings, problems } = check(found.settings, { ...given, type: name }, path);
  const unknownKeysAs = ({ type, settings: schema }: Type): number =>
    check(schema, { ...given, type }).problems.filter(({ unknownKey }) => unknownKey !== undefined).length;
  // The default type's mistakes would mislead where the keys are another type's.
  const meant = given.type == null && types.toSorted((a, b) => unknownKeysAs(a) - unknownKeysAs(b))[0];
  if (meant && meant !== found) {
    const message = `\`type\` is missing, and the default is ${name}: for these keys, add type: ${meant.type}`;
    return { problems: [{ path, message }] };
  }
  try {
    return problems.length > 0 ? { problems } : { value: build(found, settings), problems };
  } catch (error) {
    return { problems: [{ path, message: messageOf(error) }] };
  }
}

/** The settings that every provider has, whatever its type. */
export const commonProviderSection = section({
  maxAddresses: wholeNumber(0, 2 ** 32)
    .optional()
    .describe('Cap on what all its pools together order, per family; no annotation raises it'),
  pricePerAddress: price.optional().describe('Monthly price of one address, shown by `status`'),
  allowCleartextToken: flag.optional().describe('Whether its credential may go over plain http beyond loopback'),
});

const COMMON_KEY = /^(max[-_ ]?addresses|price[-_ ]?per[-_ ]?address|allow[-_ ]?clear[-_ ]?text[-_ ]?token)$/i;

/** A misspelling such as max-addresses goes with the common keys, whose section can then name the right spelling. */
function splitProviderSection(given: unknown): { common: unknown; own: unknown } {
  if (!isMapping(given)) return { common: {}, own: given };
  const part = (isCommon: boolean): unknown =>
    Object.fromEntries(Object.entries(given).filter(([key]) => COMMON_KEY.test(key) === isCommon));
  return { common: part(true), own: part(false) };
}
