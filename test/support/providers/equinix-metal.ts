// A stand-in for Equinix Metal's API, written from its published description.
import { randomUUID } from 'node:crypto';
import { loadDescription } from './description.ts';
import { bgpRoutes, type BgpState } from './equinix-metal-bgp.ts';
import {
  addressSupply,
  type Controls,
  DEFAULT_CONTROLS,
  dotted,
  refuse,
  type Route,
  startSimulator,
} from './simulator.ts';

export interface EquinixControls extends Controls {
  /** The most entries on a page, whatever is asked for. */
  pageSize: number;
  /** New reservations stay pending until `approve` or `deny`. */
  needsApproval: boolean;
}

export interface SimulatedReservation {
  id: string;
  size: number;
  /** Missing until it is approved. */
  cidr?: string;
  tags: string[];
  state: 'pending' | 'created' | 'denied';
  type: string;
  metro?: string;
  facility?: string;
  details?: string;
  /** A gateway that is being deleted goes once it has been seen in that state. */
  gateway?: { id: string; vlan: number; state: 'ready' | 'deleting' };
  /** The server that it is assigned to. */
  device?: string;
  first?: number;
  listedFrom: number;
}

const PROJECT = '0b5c7d1e-3f42-4a68-9c0d-5e7f8a9b1c2d';
const METRO = 'da';
/** The VLANs of the project; the same number exists in two metros. */
const VLANS = [
  { id: randomUUID(), vxlan: 1001, metro_code: 'sv' },
  { id: randomUUID(), vxlan: 1001, metro_code: METRO },
  { id: randomUUID(), vxlan: 1002, metro_code: METRO },
];
let check: ReturnType<typeof loadDescription>;

export type EquinixMetalSimulator = Awaited<ReturnType<typeof startEquinixMetal>>;

export async function startEquinixMetal(options: Partial<EquinixControls> = {}) {
  const controls: EquinixControls = { ...DEFAULT_CONTROLS, pageSize: 1000, needsApproval: false, ...options };
  const env = { METAL_API_KEY: `simulated-${randomUUID()}` };
  const reservations = new Map<string, SimulatedReservation>();
  const bgp: BgpState = {
    config: { id: randomUUID(), status: 'enabled', asn: 65000, deployment_type: 'local', max_prefix: 10 },
  };
  const takeAddresses = addressSupply(198 * 2 ** 24 + 18 * 2 ** 16);
  const find = (id: string) => reservations.get(id) ?? refuse(404, 'Not found');
  const inProject = (id: string) => void (id === PROJECT || refuse(404, 'Not found'));

  function approve(id: string) {
    const { first, length } = takeAddresses(find(id).size);
    return Object.assign(find(id), { state: 'created', first, cidr: `${dotted(first)}/${length}` });
  }

  /** Adds a reservation as somebody else would. */
  function seed(given: Partial<SimulatedReservation> = {}): SimulatedReservation {
    const id = given.id ?? randomUUID();
    const metro = given.type === 'global_ipv4' ? undefined : METRO;
    reservations.set(id, {
      id,
      size: 4,
      tags: [],
      state: 'created',
      type: 'public_ipv4',
      metro,
      listedFrom: 0,
      ...given,
    });
    return find(id).state === 'created' ? approve(id) : find(id);
  }

  function show(reservation: SimulatedReservation) {
    const { id, size, first, type, state, tags, metro, facility, details, gateway, device } = reservation;
    if (gateway?.state === 'deleting') delete reservation.gateway;
    return {
      id,
      href: `/metal/v1/ips/${id}`,
      type,
      state,
      tags,
      details,
      address_family: 4,
      public: true,
      global_ip: type === 'global_ipv4',
      management: false,
      addon: true,
      bill: true,
      project: { href: `/metal/v1/projects/${PROJECT}` },
      metro: metro && { code: metro.toUpperCase() },
      facility: facility && { code: facility },
      metal_gateway: gateway,
      assignments: device ? [{ assigned_to: { href: `/metal/v1/devices/${device}` } }] : [],
      ...(first !== undefined && {
        network: dotted(first),
        cidr: 32 - Math.log2(size),
        netmask: dotted(2 ** 32 - size),
        gateway: dotted(first + (size > 2 ? 1 : 0)),
        address: dotted(first + (size > 2 ? 2 : 0)),
      }),
    };
  }

  const routes: Route[] = [
    {
      on: 'GET /projects/*/ips',
      handle: ({ query, path }, project) => {
        inProject(project);
        const listed = [...reservations.values()].filter(({ listedFrom }) => listedFrom <= Date.now());
        const size = Math.min(Number(query.get('per_page') ?? 250), controls.pageSize);
        const page = Number(query.get('page') ?? 1);
        const last_page = Math.max(1, Math.ceil(listed.length / size));
        const next = page < last_page ? { href: `${path}?page=${page + 1}` } : undefined;
        const meta = { total: listed.length, current_page: page, last_page, next };
        return [200, { ip_addresses: listed.slice((page - 1) * size, page * size).map(show), meta }];
      },
    },
    {
      on: 'POST /projects/*/ips',
      isCreate: true,
      handle: ({ body }, project) => {
        inProject(project);
        const { type, quantity: size, facility, tags = [], details } = body;
        const metro = (body.metro ?? facility?.slice(0, 2))?.toLowerCase();
        const global = type === 'global_ipv4';
        if (!global && type !== 'public_ipv4') refuse(422, 'Type is not valid');
        if (!Number.isInteger(Math.log2(size)) || size > (global ? 4 : 256)) refuse(422, 'Quantity is not valid');
        if (global === Boolean(metro) || (body.metro && facility)) refuse(422, 'Location is not valid');
        if (controls.outOfStock) refuse(422, 'Not enough addresses are available');
        if (controls.needsApproval && body.fail_on_approval_required) refuse(422, 'The request needs approval');
        const state = controls.needsApproval ? 'pending' : 'created';
        const listedFrom = Date.now() + controls.listLagMs;
        return [201, show(seed({ type, size, metro, facility, tags, details, state, listedFrom }))];
      },
    },
    { on: 'GET /ips/*', handle: (_, id) => [200, show(find(id))] },
    { on: 'PATCH /ips/*', handle: ({ body }, id) => [200, show(Object.assign(find(id), { tags: body.tags }))] },
    {
      on: 'DELETE /ips/*',
      handle: (_, id) => {
        if (find(id).gateway || find(id).device) refuse(422, 'The reservation is in use');
        reservations.delete(id);
        return [204];
      },
    },
    {
      on: 'GET /projects/*/virtual-networks',
      described: () => false,
      handle: (_, project) => (inProject(project), [200, { virtual_networks: VLANS }]),
    },
    {
      on: 'POST /projects/*/metal-gateways',
      described: () => false,
      handle: ({ body }, project) => {
        inProject(project);
        const reservation = find(body.ip_reservation_id);
        const vlan = VLANS.find(({ id }) => id === body.virtual_network_id) ?? refuse(404, 'Not found');
        const { size, state, gateway, metro } = reservation;
        if (size < 8 || size > 128 || state !== 'created' || gateway) refuse(422, 'The reservation takes no gateway');
        if (vlan.metro_code !== metro) refuse(422, 'The VLAN is in another metro');
        reservation.gateway = { id: randomUUID(), vlan: vlan.vxlan, state: 'ready' };
        return [201, { id: reservation.gateway.id, state: 'ready' }];
      },
    },
    {
      on: 'DELETE /metal-gateways/*',
      described: () => false,
      handle: (_, id) => {
        const gateway = [...reservations.values()].find((known) => known.gateway?.id === id)?.gateway;
        (gateway ?? refuse(404, 'Not found')).state = 'deleting';
        return [202, { id, state: 'deleting' }];
      },
    },
    ...bgpRoutes(bgp, inProject),
  ];

  const simulator = await startSimulator({
    base: '/metal/v1',
    routes,
    controls,
    isAuthorized: (headers) => headers['x-auth-token'] === env.METAL_API_KEY,
    errorBody: (message) => ({ errors: [message] }),
    check: (check ??= loadDescription('EQUINIX_METAL_SPEC', ['ip-reservations.openapi.yaml'])),
  });

  return {
    ...simulator,
    settings: { type: 'equinix-metal', projectID: PROJECT, metro: METRO, baseURL: simulator.url },
    env,
    controls,
    bgp,
    /** The simulator's own records, open to change. */
    blocks: () => [...reservations.values()],
    seed,
    approve,
    deny: (id: string) => void (find(id).state = 'denied'),
    vanish: (id: string) => void reservations.delete(id),
    /** Only the new key, which is returned and put in `env`, works from now on. */
    rotateKey: () => (env.METAL_API_KEY = `simulated-${randomUUID()}`),
  };
}
