// The Services on one address, and whether another may join them. Thousands may ask, so no answer goes through them all.
import type { Address } from '../../addresses/address.ts';
import type { Cause } from '../../core/condition.ts';
import { addressTaken } from '../causes.ts';
import { idOf, MOST_NAMED } from '../service.ts';
import type { MetalLbService, Sharing } from './service.ts';

export class Holders {
  /** That of the first holder, which every other must match. */
  readonly #sharing: Sharing | undefined;
  readonly #address: Address;
  readonly #userOfPort = new Map<string, MetalLbService>();
  /** The first by name: as many as a message shows, and one more to tell that there are others. */
  #named: MetalLbService[] = [];
  #isHeld = false;
  /** By fix. */
  readonly #refusals = new Map<string, Cause>();

  constructor(address: Address, services: readonly MetalLbService[]) {
    this.#address = address;
    this.#sharing = services[0]?.request?.sharing;
    for (const service of services) this.add(service);
  }

  add(service: MetalLbService): void {
    if (!this.#isHeld) this.#refusals.clear();
    this.#isHeld ||= service.held.includes(this.#address);
    for (const port of service.request?.sharing?.ports ?? []) {
      if (!this.#userOfPort.has(port)) this.#userOfPort.set(port, service);
    }
    const last = this.#named[MOST_NAMED];
    if (last && idOf(last) < idOf(service)) return;
    this.#refusals.clear();
    this.#named = [...this.#named, service].sort((a, b) => (idOf(a) < idOf(b) ? -1 : 1)).slice(0, MOST_NAMED + 1);
  }

  /** Services share an address only with the same sharing key, compatible traffic policies and no port in common. */
  whyNotJoin(service: MetalLbService): Cause | undefined {
    const own = service.request?.sharing;
    const takenByAll = (fix: string): Cause => {
      const cause = this.#refusals.get(fix) ?? addressTaken(this.#address, this.#named, this.#isHeld, fix);
      this.#refusals.set(fix, cause);
      return cause;
    };
    if (!own || own.key !== this.#sharing?.key) {
      return takenByAll('Choose another address, or give both the same metallb.io/allow-shared-ip key.');
    }
    if (own.group !== this.#sharing.group) {
      return takenByAll('To share it, both need externalTrafficPolicy Cluster, or Local with the same selector.');
    }
    for (const port of own.ports) {
      const user = this.#userOfPort.get(port);
      if (!user) continue;
      const fix = `Both use the port ${port}: change the port or the address.`;
      return addressTaken(this.#address, [user], user.held.includes(this.#address), fix);
    }
    return undefined;
  }
}
