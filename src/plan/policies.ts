// Which pools are managed, and by what settings: the config's, over those of the pool's annotations.
import { RangeSet } from '../addresses/range-set.ts';
import { ALLOW_GITOPS, annotationFor, PROVIDER_ANNOTATION, readAnnotations } from '../config/annotations.ts';
import type { Config } from '../config/config.ts';
import { validatePool, withDefaults } from '../config/pool.ts';
import { ReservedSoFar } from '../config/reservations.ts';
import { extended, perObject } from '../core/collections.ts';
import type { PoolInput, ValidationError } from '../core/pool-settings.ts';
import type { Ledger } from '../ledger/types.ts';
import type { ProviderState } from '../providers/state.ts';
import type { Observation, PoolObject, PoolPolicy } from '../targets/contract.ts';
import { guardCommand } from '../targets/guard.ts';
import { type Cause, causeOf } from '../core/condition.ts';
import { describeRanges } from '../targets/entry-list.ts';
import { mentionedBy } from '../targets/service.ts';
import { removedPolicy } from './removed-pools.ts';

export interface Policies {
  /** Those of the config in its order, then the annotated ones by name, then the removed ones. */
  readonly managed: readonly PoolPolicy[];
  /** Pools with a mistake in their settings, which are left exactly as they are. */
  readonly disabled: ReadonlyMap<string, Cause>;
}

export function resolvePolicies(
  config: Config,
  observation: Observation,
  ledger: Ledger = [],
  states: readonly ProviderState[] = [],
): Policies {
  const managed: PoolPolicy[] = [];
  const disabled = new Map<string, Cause>();
  const configured = new Map(config.pools.map((pool) => [pool.name, pool]));
  const reserved = new ReservedSoFar();
  for (const pool of config.pools) reserved.add(pool);
  for (const name of new Set([...configured.keys(), ...observation.annotated.toSorted()])) {
    const outcome = resolve(name, configured.get(name), config, observation, ledger, states);
    // The config's own reservations were compared when it was read.
    const twice = outcome && !('reason' in outcome) && !configured.get(name)?.reservations ? reserved.add(outcome) : [];
    if (outcome && 'reason' in outcome) disabled.set(name, outcome);
    else if (twice.length > 0) disabled.set(name, badAnnotation(name, twice.map(describeError)));
    else if (outcome) managed.push(outcome);
  }
  const present = new Set([...managed.map(({ name }) => name), ...disabled.keys()]);
  for (const record of ledger) {
    const policy = present.has(record.name) ? undefined : removedPolicy(record, observation, states);
    if (policy) managed.push(policy);
  }
  return { managed, disabled };
}

const managedNames = perObject(
  ({ managed }: Policies) => new Set(managed.flatMap(({ name, isRemoved }) => (isRemoved ? [] : name))),
);

/** Whether the config or an annotation has the pool. */
export function isManaged(policies: Policies, pool: string): boolean {
  return managedNames(policies).has(pool);
}

export function isLeftover(policies: Policies, pool: string): boolean {
  return !isManaged(policies, pool) && !policies.disabled.has(pool);
}

function resolve(
  name: string,
  configured: Config['pools'][number] | undefined,
  config: Config,
  observation: Observation,
  ledger: Ledger,
  states: readonly ProviderState[],
): PoolPolicy | Cause | undefined {
  const object = observation.pool(name);
  const { settings, allowGitOps, errors } = readAnnotations(object.annotations);
  if (errors.length > 0) return badAnnotation(name, errors);

  const isInvited = settings.provider !== undefined;
  const isWanted = configured?.takeOver === true && object.exists && !object.ours;
  const refusal = isWanted ? whyNotTakeOver({ ...settings, ...configured }, object, observation, ledger) : undefined;
  const isTakingOver = isWanted && !refusal;
  const isSomebodyElses = object.needsInvitation && !isTakingOver;
  if (configured && isSomebodyElses && !isInvited) {
    return (
      refusal ?? {
        reason: 'NameTaken',
        message: `Pool ${name} is declared, but somebody else's ${object.ref.kind} has that name.`,
        fix: `Rename one of them, annotate it with ${PROVIDER_ANNOTATION} to let poolsync add to it, or set takeOver: true.`,
      }
    );
  }
  const providerName = configured?.provider ?? settings.provider;
  if (providerName === undefined) {
    return Object.keys(settings).length > 0
      ? badAnnotation(name, [`${PROVIDER_ANNOTATION} is missing: add it`])
      : undefined;
  }

  const input: PoolInput = Object.assign({}, settings, configured, { name, provider: providerName });
  // What the config alone says was validated when it was read.
  const conflicts = Object.keys(settings).length > 0 ? validatePool(input, config) : [];
  const provider = config.providers.get(providerName);
  if (conflicts.length > 0 || !provider) {
    return badAnnotation(name, conflicts.map(describeError));
  }
  const declared = configured !== undefined && !isSomebodyElses;
  const { isGuarded } = observation;
  const lockedBy = declared || allowGitOps ? undefined : whyMayBeReset(name, object, config.target.type, isGuarded);
  const heldBack = refusal ?? (!declared && input.addresses?.length ? addressesIgnored(name, object) : undefined);
  // A plug-in's offer is in its state, and not in the config. Settings beyond it limit orders, and disable no pool.
  const described = provider.isProvisional ? states.find((state) => state.name === providerName)?.provider : undefined;
  return extended(withDefaults(input, (described ?? provider).offer), {
    declared,
    isTakingOver,
    heldBack,
    isMinFreeDefault: input.minFree === undefined,
    lockedBy,
  });
}

function badAnnotation(pool: string, messages: readonly string[]): Cause {
  return causeOf(
    'BadAnnotation',
    `Pool ${pool} is disabled, and keeps its addresses, until this is corrected: ${messages.slice(0, 10).join('; ')}`,
  );
}

function describeError({ key, message }: ValidationError): string {
  return `${annotationFor(key)}: ${message}`;
}

function addressesIgnored(name: string, { ref }: PoolObject): Cause {
  return {
    reason: 'SettingHeldBack',
    message: `The addresses of pool ${name} are not applied, because its ${ref.kind} is somebody else's.`,
    fix: 'Set takeOver: true, or write them in that object.',
  };
}

/** A GitOps tool counts even under the guard, since each of its syncs would then fail. */
function whyMayBeReset(name: string, object: PoolObject, target: string, isGuarded: boolean): Cause | undefined {
  const { ref, needsInvitation, gitOpsTool: tool, appliedBy } = object;
  if (tool === undefined) {
    if (appliedBy === undefined || isGuarded) return undefined;
    return {
      reason: 'Unguarded',
      message: `Pool ${name} is not grown, because ${appliedBy} wrote its ${ref.kind}, and writing it again would take out the addresses that poolsync adds.`,
      fix: `Declare the pool in poolsync's config, or annotate it with ${ALLOW_GITOPS}: "true" if that will never happen. Or, from Kubernetes 1.30 on, have such writes refused: ${guardCommand(target)}`,
    };
  }
  const which = needsInvitation ? 'a pool of another name' : 'the pool';
  return {
    reason: 'ManagedByGitOps',
    message: `Pool ${name} is not grown, because ${tool} manages its ${ref.kind} and may reset the addresses in it.`,
    fix: `Declare ${which} in poolsync's config instead, or make that tool ignore the field and add the annotation ${ALLOW_GITOPS}: "true".`,
  };
}

/** The config is about to rule an existing pool's entries and settings, so it must not leave out anything that matters. */
function whyNotTakeOver(
  pool: PoolInput,
  object: PoolObject,
  { services }: Observation,
  ledger: Ledger,
): Cause | undefined {
  const written = ledger.find(({ name }) => name === pool.name)?.entries ?? [];
  const covered = new RangeSet([...(pool.addresses ?? []), ...written]);
  const used = mentionedBy(services).with(RangeSet.of(pool.keep ?? []).ranges);
  const omitted = object.entries.filter((entry) => covered.outside(entry).some((range) => used.overlaps(range)));
  const missing = [
    ...(omitted.length > 0 ? [`addresses: [${describeRanges(omitted)}], which is in use`] : []),
    ...object.lostByTakeOver(pool),
  ];
  if (missing.length === 0) return undefined;
  return {
    reason: 'SettingHeldBack',
    message: `The takeOver of pool ${pool.name} is held back, because the config omits what the live pool has: ${missing.join('; ')}.`,
    fix: 'Add that to the pool in the config, or take it out of the live pool.',
  };
}
