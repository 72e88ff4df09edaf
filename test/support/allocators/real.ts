// Runs the real allocators' binaries against the test control plane.
import assert from 'node:assert/strict';
import { copyFileSync, mkdirSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ignoring } from '../api.ts';
import { CILIUM_POOLS } from '../cilium-crds.ts';
import { scratchDir, startProcess, type Process } from '../processes.ts';
import { eventually, freePort } from '../wait.ts';
import { defineAllocator, type AllocatorOptions } from './allocator.ts';

const RELAY = fileURLToPath(new URL('relay.js', import.meta.url));
const WEBHOOKS = '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations';
const WEBHOOK_NAME = 'metallb-webhook-configuration';

/** Gives `setUp` a scratch folder and a way to start programs, and returns what ends them all. */
async function withPrograms(setUp: (dir: string, start: typeof startProcess) => Promise<void>) {
  const scratch = scratchDir('allocator');
  const programs: Process[] = [];
  async function stop() {
    await Promise.all(programs.map((program) => program.kill()));
    scratch.remove();
  }
  try {
    await setUp(scratch.path, (...args) => programs[programs.push(startProcess(...args)) - 1]!);
  } catch (error) {
    await stop();
    throw error;
  }
  return stop;
}

const printing = (program: Process, pattern: RegExp) =>
  program.until('start', () => assert.match(program.output(), pattern));

function webhookConfiguration(port: number, caFile: string) {
  const webhook = (kind: string, plural: string, version = 'v1beta1') => ({
    name: `${kind}validationwebhook.metallb.io`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy: 'Fail',
    clientConfig: {
      url: `https://127.0.0.1:${port}/validate-metallb-io-${version}-${kind}`,
      caBundle: readFileSync(caFile, 'base64'),
    },
    rules: [
      { apiGroups: ['metallb.io'], apiVersions: [version], operations: ['CREATE', 'UPDATE'], resources: [plural] },
    ],
  });
  return {
    apiVersion: 'admissionregistration.k8s.io/v1',
    kind: 'ValidatingWebhookConfiguration',
    metadata: { name: WEBHOOK_NAME },
    webhooks: [
      webhook('ipaddresspool', 'ipaddresspools'),
      webhook('l2advertisement', 'l2advertisements'),
      webhook('bgpadvertisement', 'bgpadvertisements'),
      webhook('bgppeer', 'bgppeers', 'v1beta2'),
    ],
  };
}

/**
 * MetalLB listens on all interfaces and on a fixed webhook port, so it gets a network namespace of its own (Linux).
 * While it is stopped its webhook is unregistered, so that pools can be written just as with the stand-in.
 */
export const realMetalLb = (binary: string, { controlPlane, namespace, loadBalancerClass }: AllocatorOptions) =>
  defineAllocator(`MetalLB (${basename(binary)})`, true, async () => {
    const { api, caFile } = controlPlane;
    const tryEmptyPool = () =>
      api.create(`/apis/metallb.io/v1beta1/namespaces/${namespace}/ipaddresspools?dryRun=All`, {
        apiVersion: 'metallb.io/v1beta1',
        kind: 'IPAddressPool',
        metadata: { name: 'webhook-probe' },
        spec: { addresses: [] },
      });

    const stopPrograms = await withPrograms(async (dir, start) => {
      // The API server's certificate is for 127.0.0.1, so it serves the webhook too.
      const certs = join(dir, 'k8s-webhook-server', 'serving-certs');
      mkdirSync(certs, { recursive: true });
      copyFileSync(caFile, join(certs, 'tls.crt'));
      copyFileSync(controlPlane.keyFile, join(certs, 'tls.key'));
      // From 0.16 the controller looks up its own Pod.
      const containers = [{ name: 'controller', image: 'never-run' }];
      await api.apply({
        apiVersion: 'v1',
        kind: 'Pod',
        metadata: { namespace, name: 'controller' },
        spec: { containers },
      });

      const apiPort = new URL(controlPlane.url).port;
      const webhookPort = await freePort();
      const [apiSocket, webhookSocket] = [join(dir, 'api.sock'), join(dir, 'webhook.sock')];
      const outside = start(process.execPath, [RELAY, apiSocket, apiPort, String(webhookPort), webhookSocket]);
      const inside = start('unshare', [
        ...['--map-root-user', '--net', 'sh', '-c', 'PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec "$@"', 'sh'],
        ...[process.execPath, RELAY, apiPort, apiSocket, webhookSocket, '9443'],
      ]);
      await Promise.all([printing(outside, /^listening$/m), printing(inside, /^listening$/m)]);

      const controller = start(
        'nsenter',
        [
          ...[`--target=${inside.child.pid}`, '--user', '--net', '--preserve-credentials', binary],
          ...[`--kubeconfig=${controlPlane.kubeconfig}`, `--namespace=${namespace}`],
          ...['--webhook-mode=enabled', '--disable-cert-rotation', `--lb-class=${loadBalancerClass ?? ''}`],
        ],
        { env: { PATH: process.env.PATH, HOME: dir, TMPDIR: dir, METALLB_POD_NAME: 'controller' } },
      );
      await api.apply(webhookConfiguration(webhookPort, caFile));
      await controller.until('serve its webhook', () => assert.rejects(tryEmptyPool, /denied the request/));
    });

    return async () => {
      await stopPrograms();
      // With the API server down there is nothing to unregister from.
      if (!(await api.get('/version').catch(() => undefined))) return;
      await api.delete(`${WEBHOOKS}/${WEBHOOK_NAME}`).catch(ignoring(404));
      await eventually(tryEmptyPool);
    };
  });

export const realKubeVip = (binary: string, { controlPlane, namespace, loadBalancerClass }: AllocatorOptions) =>
  defineAllocator(`kube-vip (${basename(binary)})`, true, () =>
    withPrograms(async (home, start) => {
      // One of its two clients reads $HOME/.kube/config, whatever --kubeconfig says.
      const kubeconfig = join(home, '.kube', 'config');
      mkdirSync(join(home, '.kube'));
      copyFileSync(controlPlane.kubeconfig, kubeconfig);
      const noPorts = ['--bind-address=127.0.0.1', '--secure-port=0', '--webhook-secure-port=0'];
      const env = {
        HOME: home,
        KUBEVIP_NAMESPACE: namespace,
        KUBEVIP_ENABLE_LOADBALANCERCLASS: String(Boolean(loadBalancerClass)),
        KUBEVIP_CUSTOM_LOADBALANCERCLASS_NAME: loadBalancerClass,
      };
      const flags = ['--OutSideCluster', `--kubeconfig=${kubeconfig}`, '--leader-elect=false', ...noPorts];
      const program = start(binary, flags, { env });
      // Waiting Services can push the line out of the kept output between two looks, so their own lines count too.
      await printing(program, /caches are synced|syncing service/i);
    }),
  );

/** The LB-IPAM cell of Cilium's operator, built as a program of its own. It listens on no port. */
export const realCilium = (binary: string, { controlPlane }: AllocatorOptions) =>
  defineAllocator(`Cilium LB-IPAM (${basename(binary)})`, true, () =>
    withPrograms(async (home, start) => {
      // The operator's own limits on its requests.
      const limits = ['--k8s-client-qps=100', '--k8s-client-burst=200'];
      const program = start(binary, [`--k8s-kubeconfig-path=${controlPlane.kubeconfig}`, ...limits], {
        env: { HOME: home },
      });
      // It looks at Services only once there is a pool.
      const isAwake = (await controlPlane.api.list(CILIUM_POOLS)).length > 0;
      await printing(program, isAwake ? /LB-IPAM done initializing/ : /LB-IPAM initializing/);
    }),
  );
