// Turns endpoints into Services, in the words of one load balancer.
import type { V1Service } from '@kubernetes/client-node';
import { Document, Scalar, visit } from 'yaml';
import { familyOf, formatAddress } from '../../addresses/address.ts';
import type { Dialect } from '../../targets/contract.ts';
import type { Endpoint } from './endpoints.ts';
import type { Workload } from './workload.ts';

/** MetalLB gives a fixed address only to a Service whose cluster IPs are of the same families. */
function familiesOf({ addresses }: Endpoint): { ipFamilyPolicy?: string; ipFamilies?: string[] } {
  if (addresses.length > 1) return { ipFamilyPolicy: 'RequireDualStack' };
  return addresses.length > 0 ? { ipFamilies: addresses.map((address) => `IPv${familyOf(address)}`) } : {};
}

export function serviceFor(endpoint: Endpoint, workload: Workload, dialect: Dialect): V1Service {
  const { namespace, port, protocol, selector } = workload;
  const name = endpoint.name ? `${workload.name}-${endpoint.name}` : workload.name;
  const addresses = endpoint.addresses.map(formatAddress).join(',') || undefined;
  const annotations = Object.entries(dialect.annotations({ ...endpoint, addresses })).flatMap(([key, value]) =>
    value === undefined ? [] : [[key, value] as const],
  );
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: {
      name,
      namespace,
      labels: { ...selector, ...(endpoint.name && { [endpoint.name]: 'true' }) },
      annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
    },
    spec: { type: 'LoadBalancer', ...familiesOf(endpoint), selector, ports: [{ name, port, protocol }] },
  };
}

/** kubectl reads YAML 1.1, where `on` is true, and Go's numbers besides, such as 0X1F and 1_0e3. */
export function toManifest(service: V1Service): string {
  const document = new Document(service, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
  visit(document, {
    Scalar: (_key, node) => {
      if (typeof node.value === 'string' && !/^[a-z]/i.test(node.value)) node.type = Scalar.QUOTE_DOUBLE;
    },
  });
  return document.toString({ directives: true, lineWidth: 0 });
}
