// Gives a Service an address by writing what the allocator would have written, had it picked that one. kube-vip checks
// nothing, so whether two Services may have one address is decided here.
import { type Address, formatAddress } from '../../addresses/address.ts';
import { append, once } from '../../core/collections.ts';
import type { Cause } from '../../core/condition.ts';
import type { Reservation } from '../../core/pool-settings.ts';
import { type Requests, serviceWrite, type Wish } from '../requests.ts';
import { idOf, type Service } from '../service.ts';
import { allowsSharing, type ConfigMapRecord, GLOBAL } from './config-map.ts';
import { KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';

const NEEDS_BOTH: Cause = {
  reason: 'Misconfigured',
  message: 'It requires both families, and its pool has one.',
  fix: 'Change its ipFamilyPolicy.',
};

export function kubeVipRequests(configMap: ConfigMapRecord, reservations: readonly Reservation[]): Requests {
  // Two Services for which one address is reserved may share it even without allow-share.
  const reserved = once(() => new Map(reservations.map(({ service, address }) => [service, address])));
  const isReserved = (service: Service, address: Address): boolean =>
    reserved().get(idOf(service))?.includes(address) ?? false;

  function whyNotShare(service: KubeVipService, other: KubeVipService, address: Address): Cause | undefined {
    const port = service.listeners.find((each) => other.listeners.includes(each));
    const isAllowed =
      allowsSharing(configMap, service.namespace) || [service, other].every((each) => isReserved(each, address));
    if (isAllowed && port === undefined && service.listeners.length > 0 && other.listeners.length > 0) return undefined;
    return {
      reason: 'AddressTaken',
      message: `${formatAddress(address)} is taken by ${idOf(other)}.`,
      fix: isAllowed && port ? `Both use the port ${port}: change the port or the address.` : 'Move that Service.',
    };
  }

  return {
    areRecords: true,
    serves: (service) => (service as KubeVipService).isHandled,
    refusals(wishes: readonly Wish[], others) {
      const users = new Map<Address, KubeVipService[]>();
      for (const other of others)
        for (const address of other.mentioned) append(users, address, other as KubeVipService);
      const refusals = new Map<Service, Cause>();
      for (const { addresses, service: wisher } of wishes) {
        const service = wisher as KubeVipService;
        const [cause] = addresses
          .filter((address) => !service.held.includes(address))
          .flatMap(
            (address) => users.get(address)?.flatMap((other) => whyNotShare(service, other, address) ?? []) ?? [],
          );
        if (service.request?.policy === 'RequireDualStack' && addresses.length < 2) refusals.set(service, NEEDS_BOTH);
        else if (cause) refusals.set(service, cause);
        else for (const address of addresses) append(users, address, service);
      }
      return refusals;
    },
    write(service, addresses) {
      const texts = addresses.map(formatAddress);
      const device = configMap.data.get(`interface-${service.namespace}`) ?? configMap.data.get(`interface-${GLOBAL}`);
      const annotations = {
        [KUBE_VIP_ADDRESSES]: texts.join(),
        ...(device && { 'kube-vip.io/serviceInterface': device }),
      };
      return serviceWrite(
        service,
        { labels: { implementation: 'kube-vip' }, annotations },
        { loadBalancerIP: texts[0] },
      );
    },
  };
}
