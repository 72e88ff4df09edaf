import type { Cause } from './condition.ts';

export interface Finding {
  readonly check: string;
  readonly status: 'ok' | 'warning' | 'failed' | 'skipped';
  readonly message: string;
  /** Null only when all is well. */
  readonly fix: string | null;
}

export function ok(check: string, message: string): Finding {
  return { check, status: 'ok', message, fix: null };
}

export function warning(check: string, message: string, fix: string): Finding {
  return { check, status: 'warning', message, fix };
}

export function failed(check: string, message: string, fix: string): Finding {
  return { check, status: 'failed', message, fix };
}

export function skipped(check: string, { unseen, fix }: Unseen): Finding {
  return { check, status: 'skipped', message: unseen, fix };
}

/** Stands in for what doctor could not look at. */
export interface Unseen {
  readonly unseen: string;
  readonly fix: string;
}

export function isUnseen(value: unknown): value is Unseen {
  return typeof value === 'object' && value !== null && 'unseen' in value;
}

/** The findings, or word that there are none. */
export function orElse(findings: readonly Finding[], check: string, allIsWell: string): Finding[] {
  return findings.length > 0 ? [...findings] : [ok(check, allIsWell)];
}

/** For the causes whose message does not end in what to do. */
const FIXES: Record<string, string | undefined> = {
  AwaitingApproval: 'Have the provider approve or deny it.',
  BadAnnotation: 'Correct the annotation, or remove it.',
  Dhcp: 'Take 0.0.0.0/32 out of that key, or do not let poolsync manage it.',
  OrderUnclear: "Wait for orderWindow to pass. If it recurs, look at the provider's status.",
  ProviderCredentials: 'Give the controller a valid key that may write, for the right account.',
  ProviderExhausted: 'Have the quota or the ranges at the provider raised, or lower blockSize.',
  ProviderFailing: "Check the provider's URL and status, and the way there. poolsync keeps trying.",
  ProviderRefused: 'Settle the refusal with the provider. poolsync keeps trying.',
  WriteFailed: 'Remove what refuses the write: a missing right, or a webhook that is down.',
};

/** The planner's messages end in a sentence that says what to do. */
export function splitCause({ reason, message }: Cause): [message: string, fix: string] {
  const fix = FIXES[reason];
  if (fix !== undefined) return [message, fix];
  const [, cause = message, advice = 'Correct what is named here.'] =
    /^(.*\.) ([A-Z].*|poolsync .*)$/s.exec(message) ?? [];
  return [cause, advice];
}
