// A config and a few objects, read by the target's own readers.
import { readConfig } from '../../src/config/config.ts';
import type { Finding } from '../../src/core/finding.ts';
import type { ClusterView } from '../../src/kube/cluster.ts';
import { resolvePolicies } from '../../src/plan/policies.ts';
import type { Json } from './api.ts';

export function contextOf(document: Json, objects: Json[] = []) {
  const providers = { lan: { type: 'static', ranges: ['192.0.2.0/24'] } };
  const config = readConfig({ providers, ...document }, 'test', {});
  const view: ClusterView = {
    records: (resource) =>
      objects.filter(({ kind }) => kind === resource.kind).map((each) => resource.read(each, undefined, 0)),
  };
  const observation = config.target.observe(view);
  return { config, target: config.target, view, observation, policies: resolvePolicies(config, observation) };
}

export const OURS = { labels: { 'app.kubernetes.io/managed-by': 'poolsync' } };
export const KUBE_VIP = { target: { type: 'kube-vip' } };

export function pool(name: string, addresses: string[], metadata: Json = {}, spec: Json = {}) {
  return { kind: 'IPAddressPool', metadata: { name, uid: name, ...metadata }, spec: { addresses, ...spec } };
}

export function configMap(data: Record<string, string>, metadata: Json = {}) {
  return { kind: 'ConfigMap', metadata: { name: 'kubevip', uid: 'kubevip', resourceVersion: '1', ...metadata }, data };
}

export function service(name: string, spec: Json = {}, metadata: Json = {}) {
  return { kind: 'Service', metadata: { namespace: 'default', name, uid: name, ...metadata }, spec };
}

/** All that is not ok, as one text. */
export const problemsIn = (findings: Finding[]) =>
  findings.flatMap(({ status, message, fix }) => (status === 'ok' ? [] : `${status}: ${message} ${fix}`)).join('\n');
export const deployed = (image: string, more: Json = {}, namespace = 'metallb-system') => [
  { kind: 'Deployment', namespace, name: 'it', replicas: 1, containers: [{ name: 'it', image, ...more }] },
];
export const NONE = /^$/;
export const INVITED = { 'poolsync.io/provider': 'lan' };
