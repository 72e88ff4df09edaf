// A control plane, an allocator and poolsync together, with short ways to say what end-to-end tests do.
import { KUBE_VIP_ADDRESSES } from './allocators/kube-vip-rules.ts';
import { realCilium, realKubeVip, realMetalLb } from './allocators/real.ts';
import { ciliumStandIn, kubeVipStandIn, metalLbStandIn } from './allocators/stand-ins.ts';
import type { AllocatorOptions } from './allocators/allocator.ts';
import { ignoring, keyOf, type Api, type Json } from './api.ts';
import { POOLSYNC_USER } from './audit.ts';
import { CILIUM_POOLS, installCiliumCrds } from './cilium-crds.ts';
import { startControlPlane, type ControlPlane } from './control-plane.ts';
import { isAboutRights, kustomize } from './manifests.ts';
import { installMetalLbCrds } from './metallb-crds.ts';
import { startPoolsync, type Config, type Poolsync, type PoolsyncOptions } from './poolsync.ts';
import { eventually } from './wait.ts';

export interface ClusterOptions {
  target?: 'metallb' | 'kube-vip' | 'cilium';
  singleStack?: boolean;
  /** False leaves the allocator stopped, until a test starts it. */
  allocator?: boolean;
  loadBalancerClass?: string;
  seed?: number;
}

export interface ServiceOptions {
  /** 80, '53/UDP', or a whole ServicePort. */
  ports?: (number | string | Json)[];
  annotations?: Record<string, string>;
  labels?: Record<string, string>;
  namespace?: string;
  policy?: 'SingleStack' | 'PreferDualStack' | 'RequireDualStack';
  families?: ('IPv4' | 'IPv6')[];
  /** Any other fields, such as loadBalancerIP or externalTrafficPolicy. */
  spec?: Json;
}

const METALLB = '/apis/metallb.io/v1beta1';
const METALLB_KINDS = [
  [METALLB, 'l2advertisements'],
  [METALLB, 'bgpadvertisements'],
  [METALLB, 'ipaddresspools'],
  ['/apis/metallb.io/v1beta2', 'bgppeers'],
  [METALLB, 'bfdprofiles'],
  [METALLB, 'communities'],
] as const;
const API_SERVERS_OWN = /^(default\/kubernetes$|kube-system\/(extension-|kube-)?apiserver-)/;

function servicePort(port: number | string | Json, index: number) {
  if (typeof port === 'object') return port;
  const [number, protocol = 'TCP'] = String(port).split('/');
  return { name: `port-${index}`, port: Number(number), protocol };
}

/** `name` may be `namespace/name`. */
export function serviceManifest(name: string, options: ServiceOptions = {}) {
  const { ports = [80], annotations, labels, policy, families, spec } = options;
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: { ...splitName(name, options.namespace), annotations, labels },
    spec: {
      type: 'LoadBalancer',
      allocateLoadBalancerNodePorts: (spec?.type ?? 'LoadBalancer') === 'LoadBalancer' ? false : undefined,
      ports: ports.map(servicePort),
      ipFamilyPolicy: policy,
      ipFamilies: families,
      ...spec,
    },
  };
}

/** Cilium's spelling of a CIDR or a first-last range. */
function blockOf(entry: string) {
  const [start, stop] = entry.split('-');
  return entry.includes('/') ? { cidr: entry } : { start, stop };
}

function splitName(qualified: string, defaultNamespace = 'default') {
  const [name, namespace = defaultNamespace] = qualified.split('/').reverse();
  return { name: name!, namespace };
}

/** Whose rights a command has: the shipped ServiceAccount's, or those of a person who administers the cluster. */
export type Identity = 'poolsync' | 'admin';
type RunOptions = PoolsyncOptions & { as?: Identity };

/** Installs the shipped roles, and returns a kubeconfig for each identity. The request log covers both. */
async function authorizePoolsync(controlPlane: ControlPlane, target: string, namespace: string) {
  const { api, kubectl, kubeconfigFor, writeKubeconfig, poolsyncToken } = controlPlane;
  const apiGroup = 'rbac.authorization.k8s.io';
  await api.apply(kustomize(kubectl, target).filter(isAboutRights), {
    apiVersion: `${apiGroup}/v1`,
    kind: 'ClusterRoleBinding',
    metadata: { name: 'poolsync-tests' },
    roleRef: { apiGroup, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ apiGroup, kind: 'User', name: POOLSYNC_USER }],
  });
  return { poolsync: await kubeconfigFor(namespace, 'poolsync'), admin: writeKubeconfig(poolsyncToken) };
}

export function chooseAllocator(target: string, options: AllocatorOptions) {
  const { METALLB_CONTROLLER: metalLb, KUBE_VIP_CLOUD_PROVIDER: kubeVip, CILIUM_LB_IPAM: cilium } = process.env;
  if (target === 'cilium') return cilium ? realCilium(cilium, options) : ciliumStandIn(options);
  if (target === 'metallb') return metalLb ? realMetalLb(metalLb, options) : metalLbStandIn(options);
  return kubeVip ? realKubeVip(kubeVip, options) : kubeVipStandIn(options);
}

/** Deletes a kind in all namespaces, finalizers or not. */
async function wipe(api: Api, group: string, plural: string) {
  const listOurs = async () =>
    (await api.list(`${group}/${plural}`)).filter((object) => !API_SERVERS_OWN.test(keyOf(object)));
  async function remove({ metadata }: Json) {
    const path = `${group}/namespaces/${metadata.namespace}/${plural}/${metadata.name}`;
    if (metadata.finalizers) await api.patch(path, { metadata: { finalizers: null } });
    await api.delete(path);
  }
  for (let objects = await listOurs(); objects.length > 0; objects = await listOurs()) {
    while (objects.length > 0)
      await Promise.all(objects.splice(0, 20).map((each) => remove(each).catch(ignoring(404))));
  }
}

export type Cluster = Awaited<ReturnType<typeof equip>>;

export async function startCluster(options: ClusterOptions = {}): Promise<Cluster> {
  const controlPlane = await startControlPlane(options);
  try {
    return await equip(controlPlane, options);
  } catch (error) {
    await controlPlane.stop();
    throw error;
  }
}

async function equip(controlPlane: ControlPlane, options: ClusterOptions) {
  const { target = 'metallb', allocator: allocatorRuns = true, loadBalancerClass, seed } = options;
  const { api } = controlPlane;
  const namespace = target === 'metallb' ? 'metallb-system' : 'kube-system';
  const namespaces = new Set(['default', 'kube-system']);
  const programs: Poolsync[] = [];

  /** Creates a namespace, or sets its labels. Namespaces outlast `reset`: nothing here could finish deleting one. */
  async function createNamespace(name: string, labels?: Record<string, string>) {
    await api.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } });
    namespaces.add(name);
  }

  await createNamespace(namespace);
  const kubeconfigs = await authorizePoolsync(controlPlane, target, namespace);
  if (target === 'metallb') await installMetalLbCrds(api);
  if (target === 'cilium') await installCiliumCrds(api);
  const allocator = chooseAllocator(target, { controlPlane, namespace, loadBalancerClass, seed });
  if (allocatorRuns) await allocator.start();

  const pools = target === 'cilium' ? CILIUM_POOLS : `${METALLB}/namespaces/${namespace}/ipaddresspools`;
  const configMaps = `/api/v1/namespaces/${namespace}/configmaps`;
  const advertisementKind = (type: 'l2' | 'bgp') => `${type.toUpperCase()}Advertisement`;
  const applyMetalLb = async (kind: string, metadata: Json, spec: Json) =>
    (await api.apply({ apiVersion: 'metallb.io/v1beta1', kind, metadata: { namespace, ...metadata }, spec }))[0];
  const applyCiliumPool = async (metadata: Json, spec: Json) =>
    (await api.apply({ apiVersion: 'cilium.io/v2', kind: 'CiliumLoadBalancerIPPool', metadata, spec }))[0];

  function servicePath(qualified: string) {
    const service = splitName(qualified);
    return `/api/v1/namespaces/${service.namespace}/services/${service.name}`;
  }

  function addressesIn({ metadata, status }: Json): string[] {
    if (target !== 'kube-vip') return (status.loadBalancer.ingress ?? []).map(({ ip }: Json) => ip);
    return (metadata.annotations?.[KUBE_VIP_ADDRESSES] ?? '').split(',').filter(Boolean);
  }
  const addressesOf = async (name: string) => addressesIn(await api.get(servicePath(name)));

  function withTarget(config: Config) {
    if (typeof config === 'string' || config instanceof Uint8Array) return config;
    return { ...config, target: { type: target, loadBalancerClass, ...(config.target as object) } };
  }

  /** Starts any command against this cluster without waiting for it. The config's `target` is filled in. */
  function spawn(args: string[], { config, env, as = 'poolsync', ...more }: RunOptions = {}) {
    const program = startPoolsync(args, {
      config: config && withTarget(config),
      env: { KUBECONFIG: kubeconfigs[as], ...env },
      ...more,
    });
    const { setConfig } = program;
    program.setConfig = (next) => setConfig(withTarget(next));
    programs.push(program);
    return program;
  }

  const killPrograms = () => Promise.all(programs.splice(0).map((program) => program.kill()));

  // Wherever a Service is named, `namespace/name` works too.
  return {
    ...controlPlane,
    target,
    namespace,
    allocator,
    /** The shipped ServiceAccount's. */
    poolsyncKubeconfig: kubeconfigs.poolsync,
    createNamespace,

    /** Creates its namespace if need be. It gets the cluster's class, unless `spec` says otherwise. */
    async createService(name: string, service: ServiceOptions = {}, query = '') {
      const manifest = serviceManifest(name, { ...service, spec: { loadBalancerClass, ...service.spec } });
      const home = manifest.metadata.namespace;
      if (!namespaces.has(home))
        await api.create('/api/v1/namespaces', { metadata: { name: home } }).catch(ignoring(409));
      namespaces.add(home);
      return api.create(`/api/v1/namespaces/${home}/services${query}`, manifest);
    },
    service: (name: string) => api.find(servicePath(name)),
    patchService: (name: string, patch: Json) => api.patch(servicePath(name), patch),
    /** On kube-vip the Service lingers until the allocator has removed its finalizer. */
    deleteService: (name: string) => api.delete(servicePath(name)),
    addressesIn,
    addressesOf,
    /** Waits until the Service has `count` addresses or more, and returns them. */
    waitForAddresses: (name: string, { count = 1, timeoutMs = 15_000 } = {}) =>
      eventually(
        async () => {
          const addresses = await addressesOf(name);
          if (addresses.length < count)
            throw new Error(`Service ${name} has ${addresses.length} of ${count} addresses`);
          return addresses;
        },
        { timeoutMs },
      ),

    pool: (name: string) => api.find(`${pools}/${name}`),
    pools: () => api.list(pools),
    createPool: (name: string, addresses: string[], { spec, ...metadata }: Json = {}) =>
      target === 'cilium'
        ? applyCiliumPool({ name, ...metadata }, { blocks: addresses.map(blockOf), ...spec })
        : applyMetalLb('IPAddressPool', { name, ...metadata }, { addresses, ...spec }),
    patchPool: (name: string, patch: Json) => api.patch(`${pools}/${name}`, patch),
    deletePool: (name: string) => api.delete(`${pools}/${name}`),
    advertisements: (type: 'l2' | 'bgp') => api.list(`${METALLB}/namespaces/${namespace}/${type}advertisements`),
    createAdvertisement: (type: 'l2' | 'bgp', name: string, spec: Json = {}) =>
      applyMetalLb(advertisementKind(type), { name }, spec),

    /** A ConfigMap in the target's namespace; kube-vip's by default. */
    configMap: (name = 'kubevip') => api.find(`${configMaps}/${name}`),
    /** Merges keys into a ConfigMap, creating it if need be. Null removes a key. */
    async setConfigMap(data: Record<string, string | null>, { name = 'kubevip', ...metadata }: Json = {}) {
      const body = { metadata: { name, ...metadata }, data };
      return (await api.create(configMaps, body).catch(ignoring(409))) ?? api.patch(`${configMaps}/${name}`, body);
    },

    /** poolsync's Events, oldest first, on the objects with this name, or on all. */
    async events(name?: string, { kind, component = 'poolsync' }: { kind?: string; component?: string } = {}) {
      const wanted = name === undefined ? undefined : splitName(name, '');
      return (await api.list('/api/v1/events'))
        .filter((event) => (event.source?.component || event.reportingComponent) === component)
        .filter(({ involvedObject: object }) => !kind || object.kind === kind)
        .filter(({ involvedObject: object }) => !wanted || object.name === wanted.name)
        .filter(({ involvedObject: object }) => !wanted?.namespace || object.namespace === wanted.namespace)
        .sort((a, b) => a.metadata.resourceVersion - b.metadata.resourceVersion);
    },

    spawn,
    /** Starts `poolsync run` and waits until it leads and has synced. */
    async poolsync(config: Config = {}, { args = [], ...run }: { args?: string[] } & RunOptions = {}) {
      const program = spawn(['run', ...args], { config, ...run });
      await program.ready();
      return program;
    },
    /** Runs a command to its end. */
    cli: (args: string[], run: RunOptions = {}) => spawn(args, { config: {}, ...run }).exited,

    /** Kills poolsync, deletes what tests make, clears the request log and restores the API server and allocator. */
    async reset() {
      await killPrograms();
      await controlPlane.startApiServer();
      // kube-vip remembers back-offs and pools. The real MetalLB is slow to start, and forgets what is deleted.
      if (!allocatorRuns || !(allocator.real && target === 'metallb')) await allocator.stop();
      if (target === 'metallb') for (const [group, plural] of METALLB_KINDS) await wipe(api, group, plural);
      if (target === 'cilium') await api.delete(CILIUM_POOLS);
      await wipe(api, '/api/v1', 'services');
      await Promise.all([
        wipe(api, '/api/v1', 'configmaps'),
        wipe(api, '/api/v1', 'events'),
        wipe(api, '/apis/coordination.k8s.io/v1', 'leases'),
      ]);
      if (allocatorRuns) await allocator.start();
      await controlPlane.clearRequests();
    },
    async stop() {
      await killPrograms();
      await allocator.stop().finally(controlPlane.stop);
    },
  };
}
