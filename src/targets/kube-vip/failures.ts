// Values in the ConfigMap or on a Service that make kube-vip-cloud-provider fail every allocation from a pool.
import type { Family } from '../../addresses/address.ts';
import { cached } from '../../core/collections.ts';
import { type Cause, causeOf, type Condition, conditionOn } from '../../core/condition.ts';
import { quote } from '../../core/quote.ts';
import { idOf, refTo } from '../service.ts';
import { type ConfigMapRecord, ownKey, type PoolKey, usesDhcp } from './config-map.ts';
import { isTrapped, KUBE_VIP_ADDRESSES, type KubeVipService } from './service.ts';
import { inScope } from './unseen.ts';

export class AllocatorFailures {
  readonly #configMap: ConfigMapRecord;
  readonly #unreadable: readonly KubeVipService[];

  /** The Services whose address annotation the allocator reads, and cannot parse, when it allocates from the pool. */
  readonly unreadableIn = cached((pool: string) => this.#unreadable.filter((service) => inScope(pool, service)));

  readonly malformedValue = cached((pool: string) => {
    const key = ownKey(this.#configMap, pool);
    return key && whyMalformed(key);
  });

  constructor(configMap: ConfigMapRecord, services: readonly KubeVipService[]) {
    this.#configMap = configMap;
    this.#unreadable = services.filter(({ unreadable }) => unreadable !== undefined);
  }

  /** Why poolsync must not add an entry to the pool's key. */
  unwritableValue(pool: string, family: Family): Cause | undefined {
    const key = ownKey(this.#configMap, pool);
    if (!key || !usesDhcp(key, family)) return this.malformedValue(pool);
    const message = `${key.key} holds the DHCP value 0.0.0.0/32, which adding to it would turn off.`;
    return causeOf('Dhcp', message);
  }

  /** One for each Service whose annotation a person has to correct. */
  conditions(): Condition[] {
    return this.#unreadable
      .filter((service) => !isTrapped(service))
      .map((service) => conditionOn(refTo(service), blockedBy(service)));
  }
}

export function whyMalformed({ key, entries }: PoolKey): Cause | undefined {
  const entry = entries.find(({ range }) => !range);
  if (!entry) return undefined;
  return {
    reason: 'InvalidPool',
    message: `kube-vip cannot read ${quote(entry.text)} in ${key}, which fails the whole key.`,
    fix: 'Write only CIDRs or only first-last ranges, with commas and no blanks or newline.',
  };
}

export function blockedBy(service: KubeVipService): Cause {
  return {
    reason: 'AllocatorBlocked',
    message: `kube-vip fails every allocation while ${idOf(service)} has ${KUBE_VIP_ADDRESSES}: ${quote(service.unreadable ?? '')}.`,
    fix: isTrapped(service)
      ? 'poolsync clears it once there is room for that Service.'
      : 'Make it addresses with a comma and no blank between them, or remove it.',
  };
}
