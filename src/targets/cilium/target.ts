import type { ClusterView } from '../../kube/cluster.ts';
import { may } from '../../kube/permissions.ts';
import { choice, listOf, objectName, section } from '../../schema/values.ts';
import type { OwnObservation, TargetType } from '../contract.ts';
import { annotatedAmong, ownershipOf } from '../pool-metadata.ts';
import { announcedProbe } from './announced.ts';
import { ciliumAnnouncers } from './announcers.ts';
import { ciliumChecks } from './checks.ts';
import { ciliumDiscovery } from './discovery.ts';
import { POOL_KEYS } from './eligibility.ts';
import { CiliumModel } from './model.ts';
import { POOL_OBJECTS, poolResource, usableIn } from './pools.ts';
import { BGP_CLASS, L2_CLASS, scopeResource, WIDEST_SCOPE } from './scope.ts';
import { IPS, IPS_ALIAS, NAMESPACE_LABEL, serviceResource, SHARING_KEY } from './service.ts';
import { type CiliumState, poolRef } from './state.ts';

interface Settings {
  readonly namespace: string;
  readonly loadBalancerClasses?: readonly string[];
  readonly families?: readonly ('ipv4' | 'ipv6')[];
}

const ANNOUNCE = 'announce Services with a CiliumL2AnnouncementPolicy or CiliumBGPAdvertisement of your own';

export const cilium: TargetType<Settings> = {
  type: 'cilium',
  title: 'Cilium',
  poolKeys: POOL_KEYS,
  poolObjects: POOL_OBJECTS,
  insteadOf: {
    autoAssign: 'give the pool a serviceSelector, which keeps other Services out',
    serviceAllocation: `use serviceSelector, in which the label ${NAMESPACE_LABEL} is the namespace; pools have no priority`,
    avoidBuggyIPs: "list such addresses under the provider's exclude",
    advertise: ANNOUNCE,
    advertisement: ANNOUNCE,
  },
  settings: section({
    type: choice('cilium'),
    namespace: objectName.default('kube-system').describe("Cilium's namespace; also holds the ledger and the Lease"),
    loadBalancerClasses: listOf(choice('none', L2_CLASS, BGP_CLASS))
      .optional()
      .describe('The classes that Cilium serves, with none for Services without one. By default as in cilium-config'),
    families: listOf(choice('ipv4', 'ipv6'))
      .optional()
      .describe('The families that Cilium has enabled. By default as in cilium-config'),
  }),
  addressAnnotations: [IPS, IPS_ALIAS],
  dialect: {
    namesPool: false,
    annotations: ({ sharingKey, addresses }) => ({ [SHARING_KEY]: sharingKey, [IPS]: addresses }),
  },
  discovery: ciliumDiscovery,
  create(settings, addressAnnotations) {
    const { namespace } = settings;
    const services = serviceResource(addressAnnotations);
    const pools = poolResource(namespace);
    const scopes = scopeResource(namespace);
    const classes = settings.loadBalancerClasses?.map((name) => (name === 'none' ? '' : name));
    const families = settings.families?.map((name) => (name === 'ipv4' ? 4 : 6));
    const stateIn = (cluster: ClusterView): CiliumState => {
      const [found = WIDEST_SCOPE] = cluster.records(scopes);
      return {
        namespace,
        scope: { classes: classes ?? found.classes, families: families ?? found.families },
        services: cluster.records(services),
        pools: new Map(cluster.records(pools).map((pool) => [pool.name, pool])),
      };
    };
    return {
      type: 'cilium',
      namespace,
      settings,
      home: "Cilium's pools",
      resources: [pools, services, scopes],
      permissions: may(['create', 'patch', 'delete'], pools),
      checks: ciliumChecks(stateIn),
      probe: announcedProbe(stateIn),
      announcers: ciliumAnnouncers(namespace, services),
      isOwnFieldManager: (manager) => /cilium/i.test(manager),
      validatePool: () => [],
      observe: (cluster) => observe(stateIn(cluster)),
    };
  },
};

function observe(state: CiliumState): OwnObservation {
  const pools = [...state.pools.values()];
  return {
    services: state.services,
    classes: state.scope.classes,
    listings: pools.flatMap(({ name, entries }) =>
      [...usableIn(entries), ...entries.flatMap(({ ends }) => ends)].map((range) => ({ pool: name, range })),
    ),
    annotated: annotatedAmong(pools),
    pool: (name) => {
      const live = state.pools.get(name);
      return {
        ...ownershipOf(live),
        ref: poolRef(state, name),
        mayBeEmptied: true,
        entries: usableIn(live?.entries),
        lostByTakeOver: (pool) =>
          live?.serviceSelector && !('serviceSelector' in pool)
            ? [`serviceSelector: ${JSON.stringify(live.serviceSelector)}`]
            : [],
      };
    },
    model: (policies, families, _refusals, now = 0) => new CiliumModel(state, policies, families, now),
  };
}
