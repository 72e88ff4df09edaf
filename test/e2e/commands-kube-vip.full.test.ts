import { expect, test } from 'vitest';
import { useCommands } from './commands-fixture.ts';

const it = useCommands({ target: 'kube-vip' });

test("doctor passes the shipped roles, and a release takes only our own key out of kube-vip's ConfigMap", async () => {
  const labels = { app: 'kube-vip' };
  const containers = [{ name: 'allocator', image: 'ghcr.io/kube-vip/kube-vip-cloud-provider:v0.0.12' }];
  await it.cluster.api.create('/apis/apps/v1/namespaces/kube-system/deployments', {
    metadata: { name: 'kube-vip-cloud-provider' },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: { containers } } },
  });
  const theirs = { 'range-theirs': '203.0.113.1-203.0.113.9' };
  await it.cluster.setConfigMap(theirs);
  const config = it.config([{ name: 'global', provider: 'metal', minFree: 1 }]);
  await it.settle(config);
  expect((await it.cluster.configMap()).data).toHaveProperty('range-global');
  expect(await it.json(['doctor'], config)).toMatchObject({ code: 0, summary: { warning: 0, failed: 0 } });

  expect(await it.json(['blocks', 'release', '--leftover', '--yes'], it.config())).toMatchObject({ code: 0 });
  expect([(await it.cluster.configMap()).data, it.metal.blocks()]).toEqual([theirs, []]);
});
