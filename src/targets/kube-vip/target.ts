import type { ValidationError, PoolInput } from '../../core/pool-settings.ts';
import { SERVICE } from '../../kube/cluster.ts';
import { may } from '../../kube/permissions.ts';
import { choice, objectName, section, text } from '../../schema/values.ts';
import type { OwnObservation, TargetType } from '../contract.ts';
import { rangesOf } from '../entry-list.ts';
import { allocatorResources, credibleAllocators, whyUnread } from './allocator.ts';
import { kubeVipAnnouncers } from './announcers.ts';
import { announcedProbe } from './announced.ts';
import { kubeVipChecks } from './checks.ts';
import { configMapResource, GLOBAL, ownKey, POOL_OBJECTS, readConfigMap } from './config-map.ts';
import { kubeVipDiscovery } from './discovery.ts';
import { KubeVipModel, type KubeVipState } from './model.ts';
import { KUBE_VIP_ADDRESSES, serviceResource } from './service.ts';

interface Settings {
  readonly namespace: string;
  readonly configMap: string;
  readonly loadBalancerClass?: string;
}

export const kubeVip: TargetType<Settings> = {
  type: 'kube-vip',
  title: 'kube-vip',
  poolObjects: POOL_OBJECTS,
  settings: section({
    type: choice('kube-vip'),
    namespace: objectName.default('kube-system').describe('Holds the ConfigMap, the ledger and the Lease'),
    configMap: objectName.default('kubevip').describe('The ConfigMap that kube-vip-cloud-provider reads'),
    loadBalancerClass: text.optional().describe('The class that kube-vip-cloud-provider handles in class mode'),
  }),
  addressAnnotations: [KUBE_VIP_ADDRESSES, 'kube-vip.io/requestedIP'],
  dialect: { namesPool: false, annotations: ({ addresses }) => ({ [KUBE_VIP_ADDRESSES]: addresses }) },
  discovery: kubeVipDiscovery,
  create(settings, addressAnnotations) {
    const { namespace, configMap: name, loadBalancerClass } = settings;
    const services = serviceResource(loadBalancerClass, addressAnnotations);
    const configMaps = configMapResource(namespace, name);
    const deployments = allocatorResources(namespace);
    return {
      type: 'kube-vip',
      namespace,
      home: `ConfigMap ${name}`,
      settings,
      resources: [configMaps, services, ...deployments],
      permissions: [...may(['create', 'patch'], configMaps, namespace, name), ...may(['patch'], SERVICE)],
      checks: kubeVipChecks,
      announcers: kubeVipAnnouncers(services),
      probe: announcedProbe(services),
      isOwnFieldManager: (manager) => /kube-vip/i.test(manager),
      validatePool,
      observe: (cluster) => {
        const configMap = cluster.records(configMaps)[0] ?? readConfigMap({});
        const ref = { apiVersion: 'v1', kind: 'ConfigMap', namespace, name, uid: configMap.uid };
        const state = { ref, configMap, services: cluster.records(services) };
        const allocators = deployments
          .flatMap((resource) => cluster.records(resource).flat())
          .filter((allocator) => allocator.loadBalancerClass === loadBalancerClass);
        const credible = credibleAllocators(allocators, namespace, configMap, state.services);
        return observe({ ...state, unread: whyUnread(`${namespace}/${name}`, credible) }, [loadBalancerClass ?? '']);
      },
    };
  },
};

function validatePool({ name }: PoolInput): ValidationError[] {
  const isNamespaceName = !name.includes('.') && name.length <= 63;
  return isNamespaceName ? [] : [{ key: 'name', message: `must be "${GLOBAL}" or the name of a namespace` }];
}

function observe(state: KubeVipState, classes: readonly string[]): OwnObservation {
  const { ref, configMap, services } = state;
  return {
    services,
    classes,
    listings: [...configMap.keys.values()].flatMap(({ pool, entries }) =>
      rangesOf(entries).map((range) => ({ pool, range })),
    ),
    annotated: Object.keys(configMap.annotations).length > 0 ? [GLOBAL] : [],
    pool: (name) => {
      const key = ownKey(configMap, name);
      return {
        ref,
        exists: key !== undefined && !(key.value === '' && configMap.emptyKeys.includes(key.key)),
        ours: configMap.ours,
        needsInvitation: false,
        mayBeEmptied: true,
        annotations: name === GLOBAL ? configMap.annotations : {},
        gitOpsTool: configMap.gitOpsTool,
        appliedBy: configMap.appliedBy,
        entries: rangesOf(key?.entries ?? []),
        lostByTakeOver: () => [],
        note: configMap.notes.get(name),
      };
    },
    model: (policies) => new KubeVipModel(state, policies),
  };
}
