// What the planner and the controller have to say, as findings.
import { append } from '../../core/collections.ts';
import { UNOBTAINABLE } from '../../plan/claims.ts';
import type { Ledger } from '../../ledger/types.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Cause } from '../../core/condition.ts';
import { nameSome, type Service } from '../../targets/service.ts';
import { failed, type Finding, orElse, splitCause, warning } from '../../core/finding.ts';

/** These stop a whole pool until somebody acts. Others concern one Service, or a limit that is doing its job. */
const FAILURES = new Set([
  'BadAnnotation',
  'NameTaken',
  'InvalidPool',
  'LedgerFull',
  'ProviderCredentials',
  'WriteFailed',
]);

function findingOf(check: string, prefix: string, cause: Cause): Finding {
  const [message, fix] = splitCause(cause);
  return (FAILURES.has(cause.reason) ? failed : warning)(check, prefix + message, fix);
}

export function poolFindings({ conditions, policies }: Plan, ledger: Ledger): Finding[] {
  const findings = [
    // The gitops check tells of these.
    ...conditions
      .filter(({ reason }) => reason !== 'ManagedByGitOps')
      .map(({ scope, ...cause }) =>
        findingOf('pools', scope.kind === 'Service' ? `${scope.namespace}/${scope.name}: ` : '', cause),
      ),
    // The controller's credentials and rights need not be those that doctor has.
    ...ledger.flatMap(({ name, trouble }) =>
      trouble ? findingOf('pools', `The controller could not grow pool ${name}. `, trouble) : [],
    ),
  ];
  if (policies.managed.length + policies.disabled.size === 0) {
    const fix = 'Add one under `pools`, or annotate yours with poolsync.io/provider.';
    findings.push(warning('pools', 'No pool is declared or annotated, so poolsync has nothing to do.', fix));
  }
  return orElse(findings, 'pools', `Nothing is wrong with ${policies.managed.map(({ name }) => name).join(', ')}.`);
}

/** One finding for each cause, however many Services share it. */
export function waitingFindings({ waiting }: Plan): Finding[] {
  // The controller says that only once it has listed the providers. This plan is made from the ledger alone.
  const lasting = waiting.filter(({ isPassing, reason }) => !isPassing || reason === UNOBTAINABLE);
  const services = new Map<string, Service[]>();
  for (const { message, service } of lasting) append(services, message, service);
  const findings = [...new Map(lasting.map((cause) => [cause.message, cause])).values()].map((cause) =>
    findingOf('services', `Waiting: ${nameSome(services.get(cause.message) ?? [])}. `, cause),
  );
  return orElse(findings, 'services', 'No Service waits for a lasting cause.');
}
