// Turns the conditions that the planner finds, and those that the controller has recorded, into findings.
import { append } from '../../core/collections.ts';
import { type Cause, type Condition, conditionOn } from '../../core/condition.ts';
import { failed, type Finding, orElse, warning } from '../../core/finding.ts';
import type { Ledger } from '../../ledger/types.ts';
import type { Plan } from '../../plan/plan.ts';
import type { Observation } from '../../targets/contract.ts';
import { nameSome, type Service } from '../../targets/service.ts';
import { causeKey } from '../problems.ts';

/** For a cause that fails its check whatever its severity, such as a provider that does not answer. */
export function failedBy(check: string, { message, fix }: Cause): Finding {
  return failed(check, message, fix);
}

function findingOf(check: string, prefix: string, { severity, message, fix }: Condition): Finding {
  return (severity === 'error' ? failed : warning)(check, prefix + message, fix);
}

export function poolFindings({ conditions, policies }: Plan, ledger: Ledger, observation: Observation): Finding[] {
  const findings = [
    ...conditions
      // The `gitops` check reports ManagedByGitOps.
      .filter(({ reason }) => reason !== 'ManagedByGitOps')
      .map((condition) => {
        const { kind, namespace, name } = condition.scope;
        return findingOf('pools', kind === 'Service' ? `${namespace}/${name}: ` : '', condition);
      }),
    // The controller may have other credentials and permissions than doctor, so only the ledger shows where it failed.
    ...ledger.flatMap(({ name, lastFailure: cause }) =>
      cause
        ? findingOf(
            'pools',
            `The controller could not grow pool ${name}. `,
            conditionOn(observation.pool(name).ref, cause),
          )
        : [],
    ),
  ];
  if (policies.managed.length + policies.disabled.size === 0) {
    const fix = 'Add one under `pools`, or annotate yours with poolsync.io/provider.';
    findings.push(warning('pools', 'No pool is declared or annotated, so poolsync has nothing to do.', fix));
  }
  return orElse(findings, 'pools', `Nothing is wrong with ${policies.managed.map(({ name }) => name).join(', ')}.`);
}

/** One finding for each cause, however many Services wait for it. */
export function waitingFindings({ waiting }: Plan): Finding[] {
  // The planner holds AddressUnobtainable to be lasting only once it has listed the providers. Doctor's plan is made
  // from the ledger alone, and would otherwise never report it.
  const lasting = waiting.filter(({ severity, reason }) => severity !== 'info' || reason === 'AddressUnobtainable');
  const services = new Map<string, Service[]>();
  for (const each of lasting) append(services, causeKey(each), each.service);
  const findings = [...new Map(lasting.map((each) => [causeKey(each), each]))].map(([key, each]) =>
    findingOf('services', `Waiting: ${nameSome(services.get(key) ?? [])}. `, each),
  );
  return orElse(findings, 'services', 'No Service waits for a lasting cause.');
}
