/**
 * - `info`: it should end by itself in a moment, so it raises no Event.
 * - `warning`: it concerns one Service, or is a limit that is doing its job.
 * - `error`: it stops a whole pool, or cuts a Service off, until somebody acts.
 */
export type Severity = 'info' | 'warning' | 'error';

export interface ReasonFacts {
  readonly severity: Severity;
  /** Its line in docs/reasons.md, which `npm run schema` writes. */
  readonly meaning: string;
  /** Only where the fix does not depend on the case. */
  readonly fix?: string;
  /** A provider may word one fault differently each time, so its message does not tell two conditions apart. */
  readonly isProviderFault?: true;
  /** A Service is down, because its address is not at its announcer. */
  readonly isOutage?: true;
  /** The cluster alone shows it, whatever the config's pools and providers are. */
  readonly needsNoConfig?: true;
}

export type ReasonGroup = Readonly<Record<string, ReasonFacts>>;
