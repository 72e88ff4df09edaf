// Runs the stand-ins' rules against the API server. They raise no Events, and MetalLB's has no webhook.
import { isDeepStrictEqual } from 'node:util';
import { ApiError, ignoring, type Api, type Json } from '../api.ts';
import { sleep } from '../wait.ts';
import { defineAllocator, type AllocatorOptions } from './allocator.ts';
import { LbIpam } from './cilium-rules.ts';
import { allocateKubeVip, attemptKey, type Attempts } from './kube-vip-rules.ts';
import { allocateMetalLb, loadPools, type Pool } from './metallb-rules.ts';

/** A pass writes for this long. Among thousands of Services it goes on for longer, or deciding would take most of the time. */
const WRITING = { leastMs: 500, timesDeciding: 5 };

/** A conflict, a deleted object or an absent API server. Anything else is a fault of the stand-in, and surfaces. */
const isTransient = (error: Json) =>
  error instanceof ApiError ? ![400, 422].includes(error.status) : /^E[A-Z]+$/.test(error.code);

/** Runs a pass, one at a time, whenever woken. */
function createLoop(api: Api) {
  const watches: { stop(): void }[] = [];
  const written = new Map<string, Json>();
  let pass: (() => Promise<void>) | undefined;
  let running: Promise<void> | undefined;
  let dirty = false;
  let startedAt = 0;

  async function drain() {
    do {
      await sleep(10);
      dirty = false;
      startedAt = Date.now();
      await pass?.().catch(async (error) => {
        if (!isTransient(error)) throw error;
        dirty = true;
        await sleep(50);
      });
    } while (dirty && pass);
    running = undefined;
  }

  function wake() {
    dirty = true;
    if (pass) running ??= drain();
  }

  return {
    wake,
    /** Returns a reader of the collection, which shows our own writes before their events arrive. */
    async mirror(path: string) {
      const watch = await api.watch(path, wake);
      watches.push(watch);
      return () =>
        [...watch.objects.values()].map((object) => {
          const ours = written.get(object.metadata.uid);
          if (Number(ours?.metadata.resourceVersion) > Number(object.metadata.resourceVersion)) return ours;
          written.delete(object.metadata.uid);
          return object;
        });
    },
    /** Takes changes off the list as it writes them. Each rests on those before, so a failure ends the pass. */
    async write(changes: { service: Json; patch: Json }[], suffix = '') {
      const deadline = Date.now() + Math.max(WRITING.leastMs, WRITING.timesDeciding * (Date.now() - startedAt));
      while (changes.length > 0 && pass && Date.now() < deadline) {
        const { service, patch } = changes[0]!;
        const { namespace, name, uid, resourceVersion } = service.metadata;
        const path = `/api/v1/namespaces/${namespace}/services/${name}${suffix}`;
        written.set(uid, await api.patch(path, { ...patch, metadata: { ...patch.metadata, resourceVersion } }));
        changes.shift();
      }
      if (changes.length > 0) wake();
    },
    run(onePass: () => Promise<void>) {
      pass = onePass;
      wake();
      return async () => {
        pass = undefined;
        for (const watch of watches) watch.stop();
        await running;
      };
    },
  };
}

export const metalLbStandIn = ({ controlPlane: { api }, namespace, loadBalancerClass, seed }: AllocatorOptions) =>
  defineAllocator('MetalLB stand-in', false, async () => {
    const loop = createLoop(api);
    const poolsPath = `/apis/metallb.io/v1beta1/namespaces/${namespace}/ipaddresspools`;
    const [services, poolObjects, namespaces] = await Promise.all([
      loop.mirror('/api/v1/services'),
      loop.mirror(poolsPath),
      loop.mirror('/api/v1/namespaces'),
    ]);
    let pools: Pool[] | undefined;

    return loop.run(async () => {
      pools = loadPools(poolObjects()) ?? pools;
      if (!pools) return;
      const state = { services: services(), pools, namespaces: namespaces(), loadBalancerClass, seed };
      const { changes, poolStatus } = allocateMetalLb(state);
      await loop.write(changes, '/status?fieldManager=controller');
      if (changes.length > 0) return;
      for (const { metadata, status: shown } of poolObjects()) {
        const status = poolStatus.get(metadata.name);
        if (status && !isDeepStrictEqual(status, shown))
          await api.patch(`${poolsPath}/${metadata.name}/status`, { status });
      }
    });
  });

export const kubeVipStandIn = ({ controlPlane: { api }, namespace, loadBalancerClass, seed }: AllocatorOptions) =>
  defineAllocator('kube-vip-cloud-provider stand-in', false, async () => {
    const loop = createLoop(api);
    const configMaps = `/api/v1/namespaces/${namespace}/configmaps`;
    const readServices = await loop.mirror('/api/v1/services');
    let attempts: Attempts | undefined;
    let retry: NodeJS.Timeout | undefined;

    return loop.run(async () => {
      // In this order, a nudge is never judged against a ConfigMap older than itself.
      const services = readServices();
      const configMap = await api.find(`${configMaps}/kubevip`);
      const result = allocateKubeVip({ services, configMap, now: Date.now(), attempts, loadBalancerClass, seed });
      attempts = result.attempts;
      clearTimeout(retry);
      if (result.nextRetryAt < Infinity) retry = setTimeout(loop.wake, result.nextRetryAt - Date.now()).unref();
      try {
        await loop.write(result.changes, '?fieldManager=kube-vip-cloud-provider');
      } finally {
        for (const { service } of result.changes) attempts.delete(attemptKey(service));
      }
      if (result.wantsConfigMap) await api.create(configMaps, { metadata: { name: 'kubevip' } }).catch(ignoring(409));
    });
  });

export function ciliumStandIn({ controlPlane: { api }, seed }: AllocatorOptions) {
  // Each start goes through the Services in another order.
  let starts = 0;
  return defineAllocator('Cilium LB-IPAM stand-in', false, async () => {
    const loop = createLoop(api);
    const poolsPath = '/apis/cilium.io/v2/ciliumloadbalancerippools';
    const [services, pools] = await Promise.all([loop.mirror('/api/v1/services'), loop.mirror(poolsPath)]);
    const ipam = new LbIpam((seed ?? 1) + starts++);

    return loop.run(async () => {
      const changes = ipam.allocate(services(), pools());
      await loop.write(changes, '/status');
      if (changes.length > 0) return;
      for (const { metadata, status } of pools()) {
        const conditions = ipam.conditionsOf(metadata.name);
        if (!isDeepStrictEqual(conditions, status?.conditions))
          await api.patch(`${poolsPath}/${metadata.name}/status`, { status: { conditions } });
      }
    });
  });
}
