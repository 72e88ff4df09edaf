// The objects by which a cluster shows its MetalLB speakers.
import type { Json } from './api.ts';

const namespace = 'metallb-system';

/** Without a type, the speakers are in native mode. */
export function speakerSet(bgpType?: string): Json {
  const labels = { app: 'metallb', component: 'speaker' };
  const env = bgpType ? [{ name: 'METALLB_BGP_TYPE', value: bgpType }] : [];
  const containers = [{ name: 'speaker', image: 'quay.io/metallb/speaker:v0.16.1', env }];
  return {
    apiVersion: 'apps/v1',
    kind: 'DaemonSet',
    metadata: { namespace, name: 'speaker', labels },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  };
}

export function rejection(errorSummary: string, metadata: Json = {}): Json {
  return {
    apiVersion: 'metallb.io/v1beta1',
    kind: 'ConfigurationState',
    metadata: { namespace, name: 'speaker-node-a', ...metadata },
    status: { result: 'Invalid', errorSummary },
  };
}
