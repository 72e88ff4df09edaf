// Doctor's check that kube-vip's daemon has taken up each Service that could take traffic.
import type { V1Service } from '@kubernetes/client-node';
import { isUnspecified } from '../../addresses/address.ts';
import { warning } from '../../core/finding.ts';
import { type Resource, SERVICE } from '../../kube/cluster.ts';
import { ALL_ANNOUNCED, ANNOUNCED, notChecked, readyServices, WANTED_TO_FIND } from '../announced.ts';
import { READINESS } from '../announcers.ts';
import type { Probe } from '../contract.ts';
import { idOf, nameSome } from '../service.ts';
import { VIP_HOST } from './announcers.ts';
import type { KubeVipService } from './service.ts';

/** The UID of each Service on which a daemon has left its mark: the status, or the name of its node. */
const TAKEN_UP: Resource<string | undefined> = {
  ...SERVICE,
  optionalFor: WANTED_TO_FIND,
  read: ({ metadata, status }: V1Service) =>
    status?.loadBalancer?.ingress?.length || metadata?.annotations?.[VIP_HOST] ? metadata?.uid : undefined,
};

export function announcedProbe(services: Resource<KubeVipService>): Probe {
  return {
    resources: [READINESS, TAKEN_UP],
    check({ view }, probed) {
      const takenUp = new Set(probed.records(TAKEN_UP));
      const unmarked = view
        .records(services)
        .filter(({ isHandled, held, uid }) => isHandled && !held.every(isUnspecified) && !takenUp.has(uid));
      const gap = notChecked(probed, READINESS);
      if (unmarked.length > 0 && gap.length > 0) return gap;

      const ready = readyServices(probed);
      const silent = unmarked.filter((each) => ready.has(idOf(each)));
      if (silent.length === 0) return [ALL_ANNOUNCED];
      return [
        warning(
          ANNOUNCED,
          `No kube-vip daemon has announced ${nameSome(silent)}, with an address and a ready endpoint.`,
          'Check that the daemon runs with svc_enable, and read its log. With disable_service_updates it leaves no mark, and this means nothing.',
        ),
      ];
    },
  };
}
