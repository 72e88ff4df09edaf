/** How the controller runs, as the flags of `poolsync run` set it. */
export interface RunOptions {
  /** Settle what can be settled, then exit. */
  readonly once?: boolean;
  /** Never exit on an error: stop acting and try again. */
  readonly sidecar?: boolean;
  /** Log what would be done, and write nothing. */
  readonly dryRun?: boolean;
}
