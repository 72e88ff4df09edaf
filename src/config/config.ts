import * as z from 'zod';
import { messageOf } from '../core/errors.ts';
import type { Environment, Provider } from '../providers/contract.ts';
import { PROVIDER_TYPES } from '../providers/registry.ts';
import { isSchedule } from './schedule.ts';
import type { Target } from '../targets/contract.ts';
import { ADDRESS_ANNOTATIONS, TARGET_TYPES } from '../targets/registry.ts';
import type { PoolInput } from '../core/pool-settings.ts';
import { poolSection, validatePool } from './pool.ts';
import { refuse, validate } from '../schema/validate.ts';
import { duration, flag, isMapping, listOf, parsed, section, text, unknownName } from '../schema/values.ts';

export interface Config {
  readonly target: Target;
  readonly providers: ReadonlyMap<string, Provider>;
  readonly pools: readonly PoolInput[];
  readonly releaseGrace: number;
  readonly orderWindow: number;
  readonly resync: string;
  readonly leaderElection: boolean;
  readonly listen: Listen;
}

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
): z.ZodType<Omit<Config, 'target' | 'providers'> & { target?: unknown; providers: Record<string, unknown> }> {
  return section({
    target: target.optional().describe('The load balancer to supply'),
    providers: z
      .record(z.string().max(63), provider, 'must map names of at most 63 characters to providers')
      .default({})
      .describe('Where addresses come from, by name'),
    pools: listOf(poolSection).default([]).describe('The pools that poolsync creates and owns'),
    releaseGrace: duration.prefault('2m').describe('Between leaving the pool and going back to the provider'),
    orderWindow: duration
      .refine((ms) => ms > 0, 'must be longer than 0, or an order whose reply is lost would be placed twice')
      .prefault('2m')
      .describe('How long an order with an unclear outcome is looked for'),
    resync: parsed((typed) => (isSchedule(typed) ? typed : undefined), 'a cron schedule, such as "*/5 * * * *"')
      .prefault('*/5 * * * *')
      .describe('When providers are listed, as a cron schedule'),
    leaderElection: flag.default(true).describe('Whether to act only while holding the Lease'),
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

/** Throws a UsageError. `origin` names the document in messages. */
export function readConfig(document: unknown, origin: string, environment: Environment): Config {
  const top = validate(configSection(z.unknown(), z.unknown()), document ?? {}, origin);

  const [targetType, targetSettings] = typedSection(TARGET_TYPES, top.target, origin, ['target']);
  const target = targetType.create(targetSettings, ADDRESS_ANNOTATIONS);

  const providers = new Map<string, Provider>();
  for (const [name, value] of Object.entries(top.providers)) {
    const path = ['providers', name];
    const [providerType, settings] = typedSection(PROVIDER_TYPES, value, origin, path);
    try {
      providers.set(name, providerType.create(settings, environment));
    } catch (error) {
      refuse(origin, [{ path, message: messageOf(error) }]);
    }
  }

  const errors = top.pools.flatMap((pool, index) => {
    const found = validatePool(pool, { providers, target });
    if (top.pools.findIndex(({ name }) => name === pool.name) < index) {
      found.push({ key: 'name', message: `"${pool.name}" is declared twice: rename or remove one` });
    }
    return found.map(({ key, message }) => ({ path: ['pools', index, key], message }));
  });
  if (errors.length > 0) refuse(origin, errors);
  return { ...top, target, providers };
}

/** Finds a section's type, by default the first of `types`, and validates the section as that. */
function typedSection<Type extends { type: string; settings: z.ZodType }>(
  types: readonly Type[],
  value: unknown,
  origin: string,
  path: string[],
): [Type, unknown] {
  const given = value ?? {};
  if (!isMapping(given)) return refuse(origin, [{ path, message: 'must be a mapping with a `type` key' }]);
  const name = validate(text, given.type ?? types[0]?.type, origin, [...path, 'type']).toLowerCase();
  const found = types.find(({ type }) => type === name);
  if (found) return [found, validate(found.settings, { ...given, type: name }, origin, path)];
  const known = types.map(({ type }) => type);
  return refuse(origin, [{ path: [...path, 'type'], message: unknownName('type', name, known) }]);
}
