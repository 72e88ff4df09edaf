// Checks the flags of `poolsync expose` by the API server's rules, so that what is printed can be applied.
import { labelMap } from '../../schema/labels.ts';
import { refuse, validate } from '../../schema/validate.ts';
import { choice, text, wholeNumber } from '../../schema/values.ts';

export interface WorkloadFlags {
  readonly name?: string;
  readonly port?: string;
  readonly selector?: readonly string[];
  readonly namespace?: string;
  readonly protocol?: string;
}

export interface Workload {
  readonly name: string;
  readonly namespace: string | undefined;
  readonly port: number;
  readonly protocol: string;
  readonly selector: Readonly<Record<string, string>>;
}

/** A Service's name has 63 characters at most, and "-internal" takes nine. */
const name = text.refine(
  (typed) => /^[a-z]([-a-z0-9]{0,52}[a-z0-9])?$/.test(typed),
  'must be at most 54 lower-case letters, digits and "-", and start with a letter, such as keystone',
);

const namespace = text.refine(
  (typed) => /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/.test(typed),
  'must be at most 63 lower-case letters, digits and "-", such as openstack',
);

function readSelector(flags: readonly string[]): Record<string, string> {
  const fail = (message: string): never => refuse('--selector', [{ path: [], message }]);
  const selector = new Map<string, string>();
  for (const pair of flags.flatMap((typed) => typed.split(','))) {
    const [key, value, ...rest] = pair.split('=').map((part) => part.trim());
    if (!key || value === undefined || rest.length > 0) {
      return fail(`${JSON.stringify(pair)} is not a label: write KEY=VALUE, such as app=keystone`);
    }
    if ((selector.get(key) ?? value) !== value) fail(`${key} is given two values: keep one`);
    selector.set(key, value);
  }
  if (selector.size === 0) fail("is missing: give the pods' labels, such as app=keystone");
  return validate(labelMap, Object.fromEntries(selector), '--selector');
}

/** Throws a UsageError. */
export function readWorkload(flags: WorkloadFlags): Workload {
  return {
    name: validate(name, flags.name, '--name'),
    namespace: validate(namespace.optional(), flags.namespace, '--namespace'),
    port: validate(wholeNumber(1, 65_535), flags.port, '--port'),
    protocol: validate(choice('tcp', 'udp', 'sctp'), flags.protocol ?? 'tcp', '--protocol').toUpperCase(),
    selector: readSelector(flags.selector ?? []),
  };
}
