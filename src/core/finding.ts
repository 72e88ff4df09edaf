// One result of a `doctor` check. Targets and providers make them too.
import type { Cause } from './condition.ts';

export interface Finding {
  readonly check: string;
  readonly status: 'ok' | 'warning' | 'failed' | 'skipped';
  readonly message: string;
  /** What a person can do about it. Null only when the status is `ok`. */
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

export function skipped(check: string, { message, fix }: { message: string; fix: string }): Finding {
  return { check, status: 'skipped', message, fix };
}

/** Returns `findings` or, if there are none, one `ok` finding with the message `allIsWell`. */
export function orElse(findings: readonly Finding[], check: string, allIsWell: string): Finding[] {
  return findings.length > 0 ? [...findings] : [ok(check, allIsWell)];
}

/** For a cause that fails its check whatever its severity, such as a provider that does not answer. */
export function failedBy(check: string, { reason, message, fix }: Cause): Finding {
  return failed(check, `${reason}: ${message}`, fix);
}
