// Who may share an address. Cilium tests a newcomer against every holder, and the answer is not transitive: A and C may
// each fit B, and not one another.
import { idOf } from '../service.ts';
import { CROSS_NAMESPACE, type Served, type Sharing, SHARING_KEY } from './service.ts';

function consents({ namespaces }: Sharing, namespace: string): boolean {
  return namespaces.includes('*') || namespaces.includes(namespace);
}

type Obstacle = 'key' | 'consent' | 'port' | 'backends';

function obstacleBetween(a: Served, b: Served): Obstacle | undefined {
  const [ours, theirs] = [a.request.sharing, b.request.sharing];
  if (!ours || ours.key !== theirs?.key) return 'key';
  if (a.namespace !== b.namespace && !(consents(ours, b.namespace) && consents(theirs, a.namespace))) return 'consent';
  if (ours.backends === undefined || ours.backends !== theirs.backends) return 'backends';
  return ours.ports.some((port) => theirs.ports.includes(port)) ? 'port' : undefined;
}

export function canShare(a: Served, b: Served): boolean {
  return obstacleBetween(a, b) === undefined;
}

/** What the owner of `service` can do about an address that `holder` has. */
export function howToShare(service: Served, holder: Served): string {
  const fixes: Record<Obstacle, string> = {
    key: `Choose another address, or give both the same ${SHARING_KEY}.`,
    consent: `To share it, it must list ${holder.namespace} in ${CROSS_NAMESPACE}, and ${idOf(holder)} must list ${service.namespace}.`,
    backends: 'To share it, both need externalTrafficPolicy Cluster, or Local with the same selector.',
    port: 'They have a port in common: change the port or the address.',
  };
  return fixes[obstacleBetween(service, holder) ?? 'key'];
}

/** An address, given or still to come, and the Services on it. */
export interface Place {
  readonly members: readonly Served[];
}

interface Shelf<P> {
  readonly places: P[];
  /** By port: how many of the places have it taken. */
  readonly uses: Map<string, number>;
}

/** Places that Services with a sharing key may join. Thousands may ask, so most answers need no look at each place. */
export class Places<P extends Place> {
  readonly #shelves = new Map<string, Shelf<P>>();

  /** A place is filed under its first member, since a newcomer must fit that one like any other. */
  add(place: P): void {
    const ports = new Set(place.members.flatMap(({ request }) => request.sharing?.ports ?? []));
    for (const name of shelvesOf(place.members[0])) {
      const shelf = this.#shelves.get(name) ?? { places: [], uses: new Map<string, number>() };
      this.#shelves.set(name, shelf);
      shelf.places.push(place);
      for (const port of ports) shelf.uses.set(port, (shelf.uses.get(port) ?? 0) + 1);
    }
  }

  find(service: Served, isWanted: (place: P) => boolean = () => true): P | undefined {
    for (const name of shelvesOf(service)) {
      const shelf = this.#shelves.get(name);
      if (!shelf || service.request.sharing?.ports.some((port) => shelf.uses.get(port) === shelf.places.length))
        continue;
      const place = shelf.places.find(
        (each) => isWanted(each) && each.members.every((member) => canShare(service, member)),
      );
      if (place) return place;
    }
    return undefined;
  }
}

/** Its key within its own namespace and, if it consents to others, across namespaces. */
function shelvesOf(service: Served | undefined): string[] {
  const sharing = service?.request.sharing;
  if (!service || sharing?.backends === undefined) return [];
  const namespaces = sharing.namespaces.length > 0 ? [service.namespace, '*'] : [service.namespace];
  return namespaces.map((namespace) => JSON.stringify([namespace, sharing.key, sharing.backends]));
}
