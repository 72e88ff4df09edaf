// Tries the rules on a plug-in, and always cleans up.
import { sum } from '../../../core/collections.ts';
import { messageOf } from '../../../core/errors.ts';
import { ProviderError } from '../../contract.ts';
import type { PlugInClient } from '../client.ts';
import { offerOf } from '../protocol.ts';
import { type Bench, firstWishes, type Rule, RULES } from './rules.ts';
import { Inconclusive, Trial, UNCANCELLED } from './trial.ts';

/** The rules `taken`, `fixed` and `avoid` each order one, and `new-id` does in their stead. */
const MOST_LATER_ORDERS = 3;

export interface RuleResult {
  readonly rule: string;
  /** `skipped` does not apply to this plug-in. `untried` does, so the check has not passed. */
  readonly result: 'ok' | 'broken' | 'skipped' | 'untried';
  readonly says: string;
  /** What was seen instead, or why the rule was not tried. */
  readonly detail: string | null;
}

/** What the check would order, for the question that comes first. */
export interface Stakes {
  readonly account: string;
  readonly isBilled: boolean;
  readonly mostBlocks: number;
  readonly mostAddresses: number;
}

export interface Check {
  /** Undefined if the offer cannot be read. `run` then orders nothing. */
  readonly stakes: Stakes | undefined;
  run(waitMs: number, interrupt: AbortSignal): Promise<RuleResult[]>;
}

const OFFER = { name: 'offer', says: 'The offer is well-formed, and has a family that pools can order.' };
const CLEAN_UP = { name: 'clean-up', says: 'No block of this check is left.' };

/** Reads the offer, and changes nothing. */
export async function prepareCheck(client: PlugInClient): Promise<Check> {
  const failed = (detail: string): Check => ({
    stakes: undefined,
    run: () => Promise.resolve([resultOf(OFFER, 'broken', detail)]),
  });
  const message = await client.offer(UNCANCELLED).catch(messageOf);
  if (typeof message === 'string') return failed(message);
  const [{ account }, offer] = [message, offerOf(message)];
  const sizes = firstWishes(offer).map(({ size }) => size);
  if (sizes.length === 0) return failed('it has no such family');
  return {
    stakes: {
      account,
      isBilled: offer.billed,
      mostBlocks: sizes.length + MOST_LATER_ORDERS,
      mostAddresses: sum(sizes) + MOST_LATER_ORDERS * Math.max(...sizes),
    },
    run: async (waitMs, interrupt) => {
      const trial = new Trial(client, waitMs, interrupt);
      const results = await tryRules({ trial, account, offer, samples: [] });
      return [resultOf(OFFER, 'ok'), ...results, await cleanUp(trial)];
    },
  };
}

async function tryRules(bench: Bench): Promise<RuleResult[]> {
  const results: RuleResult[] = [];
  let needed: string | undefined;
  for (const rule of RULES) {
    const outcome = needed ? resultOf(rule, 'untried', `it needs the rule ${needed}`) : await tryRule(rule, bench);
    if (rule.isBasic && outcome.result !== 'ok') needed ??= rule.name;
    results.push(outcome);
  }
  return results;
}

async function tryRule(rule: Rule, bench: Bench): Promise<RuleResult> {
  try {
    bench.trial.requireNoInterrupt();
    const whyNot = rule.whyNot?.(bench);
    if (whyNot !== undefined) return resultOf(rule, 'skipped', whyNot);
    await rule.attempt(bench);
    return resultOf(rule, 'ok');
  } catch (error) {
    const lacksRights = error instanceof ProviderError && error.fault === 'credentials';
    return resultOf(rule, error instanceof Inconclusive || lacksRights ? 'untried' : 'broken', messageOf(error));
  }
}

async function cleanUp(trial: Trial): Promise<RuleResult> {
  const problems = await trial.cleanUp();
  if (problems.length === 0) return resultOf(CLEAN_UP, 'ok');
  const fix = `Delete what belongs to cluster ${trial.cluster} at the plug-in's source`;
  return resultOf(CLEAN_UP, 'broken', `${problems.join('; ')}. ${fix}`);
}

function resultOf(
  { name, says }: Pick<Rule, 'name' | 'says'>,
  result: RuleResult['result'],
  detail?: string,
): RuleResult {
  return { rule: name, result, says, detail: detail ?? null };
}
