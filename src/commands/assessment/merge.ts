// Combines what the controller has published with what a command can work out for itself. Pure.
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { describeRef } from '../../core/object-ref.ts';
import type { Reason } from '../../core/reasons.ts';
import { type Problems, type Waiting, waiting } from '../../plan/status/problems.ts';
import { ORDERING } from '../../plan/status/waiting.ts';
import { conditionsIn, type PublishedStatus } from '../../report/published-status.ts';
import type { ControllerStatus } from './controller.ts';

/** What the cluster alone shows, whatever the config's pools and providers are. */
const CONFIG_FREE: ReadonlySet<Reason> = new Set([
  'AddressClash',
  'AddressMismatch',
  'AllocatorBlocked',
  'AwaitingAllocator',
  'InvalidPool',
  'Misconfigured',
  'NoAllocator',
  'OtherClass',
]);

const NO_CONTROLLER: Cause = {
  reason: 'NoController',
  message: 'No poolsync is running to get an address for it.',
  fix: 'Start poolsync, or read its log to see why it has stopped.',
};

const UNREPORTED: Cause = {
  reason: 'Unreported',
  message: 'The controller has not published why it waits, and its config is not at hand.',
  fix: 'Pass that config with --config, or read the Events of the Service.',
};

export interface Sources {
  readonly state: ControllerStatus['state'];
  readonly published: PublishedStatus | undefined;
  /** From a plan that has asked no provider. */
  readonly own: Problems;
  /** What the controller has noted in the ledger, which is all that a release without a published status leaves. */
  readonly noted: readonly Condition[];
  /** Whether `own` was planned by a stand-in for the config. */
  readonly isStandIn: boolean;
}

export interface Merged extends Problems {
  /** Those of `conditions` that rest only on the word of a controller which has stopped since. */
  readonly outdated: ReadonlySet<Condition>;
}

export function mergeProblems(sources: Sources): Merged {
  const { state, own, isStandIn } = sources;
  const published = state === 'silent' ? undefined : sources.published;
  const told = new Map(conditionsIn(published?.waiting ?? []).map((each) => [describeRef(each.scope), each]));
  // Who waits is read from the cluster, which is never behind. Why is the controller's to say.
  const waits = own.waiting.map((each) => explain(each, told.get(describeRef(each.scope)), sources));
  const reported = conditionsIn(published?.problems ?? []);
  if (state === 'reporting') return { waiting: waits, conditions: reported, outdated: new Set() };

  const found = own.conditions.filter(({ reason }) => !isStandIn || CONFIG_FREE.has(reason));
  const keyOf = ({ scope, reason }: Condition): string => `${describeRef(scope)} ${reason}`;
  const known = new Set(found.map(keyOf));
  const remembered = reported.filter((each) => !known.has(keyOf(each)));
  for (const each of remembered) known.add(keyOf(each));
  // A Service that waits for a pool's last failure tells of it already.
  const explained = new Set(waits.map(({ message }) => message));
  const noted = sources.noted.filter((each) => !known.has(keyOf(each)) && !explained.has(each.message));
  const outdated = new Set(state === 'stopped' ? remembered : []);
  return { waiting: waits, conditions: [...found, ...remembered, ...noted], outdated };
}

function explain(own: Waiting, told: Condition | undefined, { state, published, isStandIn }: Sources): Waiting {
  const { service, scope, reason } = own;
  // The planner holds a cause to be passing until it has heard from the providers, which a command never does.
  const worked = !isStandIn || CONFIG_FREE.has(reason) ? { ...conditionOn(scope, own), service } : undefined;
  const reported = told && { ...told, scope, service };
  if (state === 'stopped') {
    if (worked && reason !== 'Ordering') return worked;
    return reported ?? waiting(service, NO_CONTROLLER);
  }
  if (reported) return reported;
  if (state !== 'reporting' || published?.omitted) return worked ?? waiting(service, UNREPORTED);
  return worked && CONFIG_FREE.has(reason) ? worked : waiting(service, ORDERING);
}
