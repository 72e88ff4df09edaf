// The reasons that come from Cilium.
import { type Scene, withPools } from './scene.ts';

export const CILIUM_SCENES: Scene[] = [
  {
    reasons: ['ForeignAddresses'],
    async provoke(cluster) {
      await cluster.createService('old');
      const status = { loadBalancer: { ingress: [{ ip: '203.0.113.9' }] } };
      await cluster.api.patch('/api/v1/namespaces/default/services/old/status', { status });
      await cluster.createService('new');
      return cluster.poolsync(withPools({ main: {} }));
    },
  },
];
