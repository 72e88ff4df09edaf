// The reasons that come from kube-vip.
import { KUBE_VIP_ADDRESSES } from '../support/allocators/kube-vip-rules.ts';
import { applyForNow, createAll, type Scene, serve, withPools } from './scene.ts';

const byAnnotation = (address: string) => ({ annotations: { [KUBE_VIP_ADDRESSES]: address } });
const bySpec = (address: string) => ({ spec: { loadBalancerIP: address } });

export const KUBE_VIP_SCENES: Scene[] = [
  {
    reasons: ['AddressClash', 'AddressMismatch', 'AddressUnprotected'],
    async provoke(cluster) {
      await cluster.setConfigMap({ 'range-global': '10.0.0.1-10.0.0.4' });
      await serve(cluster, 'first');
      await createAll(cluster, {
        second: bySpec('10.0.0.1'),
        torn: { ...byAnnotation('10.0.1.1'), ...bySpec('10.0.1.2') },
        open: bySpec('10.0.0.3'),
      });
      return cluster.poolsync(withPools({ global: {} }));
    },
  },
  {
    reasons: ['AllocatorBlocked', 'Dhcp', 'InvalidPool'],
    async provoke(cluster) {
      await cluster.setConfigMap({
        'cidr-blocked': '10.0.0.0/30',
        'cidr-broken': '10.0.1.0/30, 10.0.2.0/30',
        'cidr-leased': '0.0.0.0/32',
      });
      const culprit = { ...byAnnotation('10.0.3.1, 10.0.3.2'), labels: { implementation: 'kube-vip' } };
      await cluster.createService('blocked/culprit', culprit);
      await createAll(cluster, { 'blocked/web': {}, 'broken/web': {} });
      return cluster.poolsync(withPools({ blocked: {}, broken: {}, leased: { keep: ['192.0.2.9'] } }));
    },
  },
  {
    reasons: ['ConfigMapUnread'],
    async provoke(cluster) {
      const name = 'kube-vip-cloud-provider';
      const containers = [
        { name, image: `kubevip/${name}:v0.0.12`, env: [{ name: 'KUBEVIP_CONFIG_MAP', value: name }] },
      ];
      await applyForNow(cluster, '/apis/apps/v1/namespaces/kube-system/deployments', {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { namespace: 'kube-system', name },
        spec: {
          selector: { matchLabels: { name } },
          template: { metadata: { labels: { name } }, spec: { containers } },
        },
      });
      await cluster.createService('web');
      return cluster.poolsync(withPools({ global: {} }));
    },
  },
  {
    reasons: ['WriteFailed'],
    async provoke(cluster) {
      const metadata = { namespace: 'kube-system', name: 'kubevip' };
      await cluster.api.apply({ apiVersion: 'v1', kind: 'ConfigMap', metadata, immutable: true });
      await cluster.createService('web');
      return cluster.poolsync(withPools({ global: {} }));
    },
  },
];
