// Hetzner Cloud's floating IPs, actions and servers. The description lacks three lists, whose replies are not checked.
import type { IncomingHttpHeaders } from 'node:http';
import { loadDescription } from './description.ts';
import {
  addressSupply,
  type Controls,
  DEFAULT_CONTROLS,
  dotted,
  refuse,
  type Request,
  type Route,
  startSimulator,
} from './simulator.ts';

export interface FloatingIp {
  id: number;
  ip: string;
  type: 'ipv4' | 'ipv6';
  name: string;
  location: string;
  labels: Record<string, string>;
  /** The name of the server that gets its traffic. */
  server: string | undefined;
  isProtected: boolean;
  blocked: boolean;
  /** Writes are refused as `locked` until then. */
  lockedUntil: number;
}

interface HetznerControls extends Controls {
  /** The servers' names. A server's ID is its place in this list, counted from 101. */
  servers: string[];
  /** Those that have no public IPv4 address. */
  privateServers: string[];
  /** How long an assignment takes. Its floating IP is locked meanwhile. */
  actionMs: number;
  /** This many of the next actions end in an error. */
  failingActions: number;
  /** The most floating IPs that the project may have. */
  quota: number;
  /** Calls left of the hour's 3,600. One comes back each second. */
  allowance: number;
  /** Whether an assigned floating IP must be unassigned before it moves. Reports of the live service differ. */
  needsUnassign: boolean;
  /** Runs whenever an assignment takes effect. `server` is undefined once the address is unassigned. */
  onAssign?: (ip: string, server: string | undefined) => void;
}

const RATE_LIMIT = 3600;
const LOCATIONS = ['fsn1', 'nbg1', 'hel1', 'ash'];
const FIRST_SERVER_ID = 101;
const CODES = { 401: 'unauthorized', 403: 'forbidden', 404: 'not_found', 429: 'rate_limit_exceeded' };
const TOKENS = {
  own: 'hcloud-token-of-the-project',
  rotated: 'hcloud-second-token-of-the-project',
  readOnly: 'hcloud-read-only-token',
  otherProject: 'hcloud-token-of-another-project',
};

let check: ReturnType<typeof loadDescription>;

export const isAssign = ({ path }: Pick<Request, 'path'>) => path.endsWith('/actions/assign');

export const isActionRead = ({ path }: Pick<Request, 'path'>) => path.endsWith('/v1/actions');

export type HetznerCloud = Awaited<ReturnType<typeof startHetznerCloud>>;

/** Floating IPs are handed out in order from `firstAddress`. */
export async function startHetznerCloud({
  firstAddress = '198.18.64.1',
  ...given
}: Partial<HetznerControls> & { firstAddress?: string } = {}) {
  const controls: HetznerControls = {
    ...DEFAULT_CONTROLS,
    servers: ['node-a', 'node-b', 'node-c'],
    privateServers: [],
    actionMs: 50,
    failingActions: 0,
    quota: Infinity,
    allowance: RATE_LIMIT,
    needsUnassign: false,
    ...given,
  };
  const floatingIps = new Map<number, FloatingIp>();
  const listedFrom = new Map<number, number>();
  const actions = new Map<number, Record<string, unknown>>();
  const timers = new Set<NodeJS.Timeout>();
  const nextAddress = addressSupply(firstAddress.split('.').reduce((sum, byte) => sum * 256 + Number(byte), 0));
  const refill = setInterval(() => (controls.allowance = Math.min(RATE_LIMIT, controls.allowance + 1)), 1000).unref();
  let lastId = 4000;

  const tokenOf = (headers: IncomingHttpHeaders) => headers.authorization?.replace(/^Bearer /, '') ?? '';
  const isOtherProject = ({ headers }) => tokenOf(headers) === TOKENS.otherProject;
  const serverId = (name: string) => FIRST_SERVER_ID + controls.servers.lastIndexOf(name);

  /** A floating IP as somebody else would make it. */
  function seed(fields: Partial<FloatingIp> = {}) {
    const id = ++lastId;
    const ip = fields.type === 'ipv6' ? `2001:db8:${id}::/64` : dotted(nextAddress(1).first);
    const flags = { isProtected: false, blocked: false, lockedUntil: 0 };
    const plain = { type: 'ipv4' as const, name: `ip-${id}`, location: 'fsn1', labels: {}, server: undefined };
    floatingIps.set(id, { id, ip, ...plain, ...flags, ...fields });
    return floatingIps.get(id)!;
  }

  function assign(floatingIp: FloatingIp, server: string | undefined) {
    floatingIp.server = server;
    controls.onAssign?.(floatingIp.ip, server);
  }

  function show({ id, ip, type, name, location, labels, server, isProtected, blocked }: FloatingIp) {
    const place = { city: 'Town', country: 'DE', description: 'Park', latitude: 50, longitude: 12 };
    return {
      ...{ id, ip, type, name, labels, blocked, description: null, dns_ptr: [], created: '2026-01-01T00:00:00Z' },
      server: server === undefined ? null : serverId(server),
      home_location: { id: 1, name: location, network_zone: location === 'ash' ? 'us-east' : 'eu-central', ...place },
      protection: { delete: isProtected },
    };
  }

  function find(request, id: string) {
    const floatingIp = isOtherProject(request) ? undefined : floatingIps.get(Number(id));
    if (!floatingIp) refuse(404, 'floating IP not found');
    if (request.method !== 'GET' && Date.now() < floatingIp.lockedUntil) refuse(423, 'an action is running', 'locked');
    return floatingIp;
  }

  function startAction(command: string, floatingIp: FloatingIp, server: string | undefined) {
    const resources = [{ id: floatingIp.id, type: 'floating_ip' }];
    const started = new Date().toISOString();
    const action = { id: ++lastId, command, resources, started, status: 'running', progress: 0 };
    actions.set(action.id, Object.assign(action, { finished: null, error: null }));
    floatingIp.lockedUntil = Infinity;
    const finish = () => {
      const fails = controls.failingActions > 0;
      if (fails) controls.failingActions--;
      else assign(floatingIp, server);
      floatingIp.lockedUntil = 0;
      const error = fails ? { code: 'action_failed', message: 'Action failed' } : null;
      Object.assign(action, { status: fails ? 'error' : 'success', progress: 100, finished: started, error });
    };
    const reply = { action: { ...action } };
    if (controls.actionMs === 0) finish();
    else timers.add(setTimeout(finish, controls.actionMs));
    return reply;
  }

  function page(request, kind: string, all: unknown[]) {
    const items = isOtherProject(request) ? [] : all;
    const [number, size] = [Number(request.query.get('page') ?? 1), Number(request.query.get('per_page') ?? 25)];
    if (size > 50) refuse(400, 'per_page is at most 50', 'invalid_input');
    const last = Math.max(1, Math.ceil(items.length / size));
    const pagination = {
      ...{ page: number, per_page: size, last_page: last, total_entries: items.length },
      ...{ previous_page: number > 1 ? number - 1 : null, next_page: number < last ? number + 1 : null },
    };
    return { [kind]: items.slice((number - 1) * size, number * size), meta: { pagination } };
  }

  const routes: Route[] = [
    {
      on: 'GET /floating_ips',
      handle(request) {
        const listed = [...floatingIps.values()].filter(({ id }) => (listedFrom.get(id) ?? 0) <= Date.now());
        return [200, page(request, 'floating_ips', listed.map(show))];
      },
    },
    {
      on: 'POST /floating_ips',
      isCreate: true,
      handle(request) {
        const { type, name, labels, home_location: location } = request.body;
        if (isOtherProject(request)) throw new Error('ordered in another project');
        if (!LOCATIONS.includes(location)) refuse(422, 'unknown home_location', 'invalid_input');
        if ([...floatingIps.values()].some((each) => each.name === name))
          refuse(409, 'name is already used', 'uniqueness_error');
        if (floatingIps.size >= controls.quota) refuse(403, 'floating IP limit exceeded', 'resource_limit_exceeded');
        if (controls.outOfStock) refuse(412, 'no floating IP is available', 'resource_unavailable');
        const floatingIp = seed({ type, name, labels, location });
        listedFrom.set(floatingIp.id, Date.now() + controls.listLagMs);
        return [201, { floating_ip: show(floatingIp) }];
      },
    },
    { on: 'GET /floating_ips/*', handle: (request, id) => [200, { floating_ip: show(find(request, id)) }] },
    {
      on: 'PUT /floating_ips/*',
      handle: (request, id) => [200, { floating_ip: show(Object.assign(find(request, id), request.body)) }],
    },
    {
      on: 'DELETE /floating_ips/*',
      handle(request, id) {
        const floatingIp = find(request, id);
        if (floatingIp.isProtected) refuse(423, 'floating IP is protected', 'protected');
        if (floatingIp.server) refuse(422, 'floating IP must be unassigned', 'must_be_unassigned');
        floatingIps.delete(floatingIp.id);
        return [204];
      },
    },
    {
      on: 'POST /floating_ips/*/actions/assign',
      handle(request, id) {
        const floatingIp = find(request, id);
        const server = controls.servers[request.body.server - FIRST_SERVER_ID];
        if (!server) refuse(404, 'server not found');
        if (controls.needsUnassign && floatingIp.server) refuse(422, 'already assigned', 'floating_ip_assigned');
        return [201, startAction('assign_floating_ip', floatingIp, server)];
      },
    },
    {
      on: 'POST /floating_ips/*/actions/unassign',
      handle(request, id) {
        const floatingIp = find(request, id);
        if (!floatingIp.server) refuse(422, 'floating IP is not assigned', 'service_error');
        return [201, startAction('unassign_floating_ip', floatingIp, undefined)];
      },
    },
    {
      on: 'GET /actions',
      described: () => false,
      handle: ({ query }) => [200, { actions: query.getAll('id').flatMap((id) => actions.get(Number(id)) ?? []) }],
    },
    {
      on: 'GET /locations',
      described: () => false,
      handle: (request) => [
        200,
        page(
          request,
          'locations',
          LOCATIONS.map((name) => ({ name })),
        ),
      ],
    },
    {
      on: 'GET /servers',
      described: () => false,
      handle(request) {
        const servers = controls.servers.filter(Boolean).map((name) => ({
          id: serverId(name),
          name,
          public_net: { ipv4: controls.privateServers.includes(name) ? null : { ip: '203.0.113.1' } },
        }));
        return [200, page(request, 'servers', servers)];
      },
    },
  ];

  const simulator = await startSimulator({
    base: '/v1',
    controls,
    routes: routes.map((route) => ({
      ...route,
      handle: (request, ...ids) =>
        request.method !== 'GET' && tokenOf(request.headers) === TOKENS.readOnly
          ? refuse(401, 'the token is read-only', 'token_readonly')
          : route.handle(request, ...ids),
    })),
    isAuthorized: (headers) => Object.values(TOKENS).includes(tokenOf(headers)),
    admit() {
      if (controls.allowance < 1) refuse(429, 'limit of 3600 requests per hour reached');
      controls.allowance--;
    },
    replyHeaders: () => ({
      'RateLimit-Limit': RATE_LIMIT,
      'RateLimit-Remaining': controls.allowance,
      'RateLimit-Reset': Math.ceil(Date.now() / 1000) + RATE_LIMIT - controls.allowance,
    }),
    errorBody: (message, status, code = CODES[status] ?? 'server_error') => ({ error: { code, message, details: {} } }),
    check: (check ??= loadDescription('HETZNER_CLOUD_SPEC', ['floating-ips.openapi.json'], 'error_response')),
  });

  return {
    ...simulator,
    controls,
    tokens: TOKENS,
    env: { HCLOUD_TOKEN: TOKENS.own },
    settings: { type: 'hetzner-cloud', project: 'shop', location: 'fsn1', baseURL: simulator.url },
    seed,
    /** As by hand in the console: at once, and with no request. */
    assign,
    remove: ({ id }: FloatingIp) => floatingIps.delete(id),
    /** Deletes a server, and makes another of the same name. */
    replaceServer(name: string) {
      for (const floatingIp of floatingIps.values()) if (floatingIp.server === name) assign(floatingIp, undefined);
      controls.servers = [...controls.servers.map((each) => (each === name ? '' : each)), name];
    },
    blocks: () => [...floatingIps.values()],
    serverOf: (ip: string) => [...floatingIps.values()].find((each) => each.ip === ip)?.server,
    stop() {
      clearInterval(refill);
      for (const timer of timers) clearTimeout(timer);
      return simulator.stop();
    },
  };
}
