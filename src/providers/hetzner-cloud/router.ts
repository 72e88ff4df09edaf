// Traffic for a floating IP goes only to the server that it is assigned to.
import * as z from 'zod';
import { type Block, type Moving, ProviderError, type Router } from '../contract.ts';
import { path } from '../http.ts';
import { hasCode } from './errors.ts';
import { actionSchema, FLOATING_IPS, floatingIpSchema, oneAction, toBlock } from './floating-ip.ts';
import { listAll } from './pages.ts';
import type { Session } from './session.ts';
import type { Settings } from './settings.ts';

const serverSchema = z.object({ id: z.int(), name: z.string().toLowerCase() });
/** As many as Hetzner's own client asks for at once. */
const ACTIONS_PER_CALL = 25;

export class HetznerRouter implements Router {
  readonly #settings: Settings;
  readonly #session: Session;

  constructor(settings: Settings, session: Session) {
    this.#settings = settings;
    this.#session = session;
  }

  get spare(): number {
    return this.#session.allowance.spare;
  }

  async blocks(signal: AbortSignal): Promise<Block[]> {
    const connection = await this.#session.connect(signal);
    const all = await listAll((call) => connection.callUrgently(call, signal), 'floating_ips', floatingIpSchema);
    return all.map((each) => toBlock(each, this.#settings.location, connection.tokenHash));
  }

  async servers(signal: AbortSignal): Promise<Map<string, string>> {
    const connection = await this.#session.connect(signal);
    const servers = await listAll((call) => connection.callUrgently(call, signal), 'servers', serverSchema);
    const byNode = new Map(servers.map(({ id, name }) => [name, String(id)]));
    for (const [node, given] of Object.entries(this.#settings.servers)) {
      const server = servers.find(({ id, name }) => name === given.toLowerCase() || String(id) === given);
      if (server) byNode.set(node, String(server.id));
      else byNode.delete(node);
    }
    return byNode;
  }

  async move(id: string, server: string, signal: AbortSignal): Promise<Moving> {
    const connection = await this.#session.connect(signal);
    const call = { method: 'POST', path: FLOATING_IPS + path`/${id}/actions/assign`, reply: oneAction } as const;
    try {
      const action = await connection.callUrgently({ ...call, body: { server: Number(server) } }, signal);
      return { outcome: 'accepted', ticket: action.status === 'success' ? undefined : action.id };
    } catch (error) {
      if (hasCode(error, 'locked')) return { outcome: 'blocked' };
      // The API lists this error without saying when it comes. Unassigning first every time would double the outage.
      if (!hasCode(error, 'floating_ip_assigned')) throw error;
      if (String((await connection.floatingIp(id, signal))?.server) === server) return { outcome: 'accepted' };
      return { outcome: 'blocked', ticket: await connection.unassign(id, signal) };
    }
  }

  async ended(tickets: readonly string[], signal: AbortSignal): Promise<Map<string, ProviderError | undefined>> {
    const connection = await this.#session.connect(signal);
    const reply = z.object({ actions: z.array(actionSchema) });
    const ended = new Map<string, ProviderError | undefined>();
    for (let first = 0; first < tickets.length; first += ACTIONS_PER_CALL) {
      const query = { id: tickets.slice(first, first + ACTIONS_PER_CALL) };
      const { actions } = await connection.callUrgently({ method: 'GET', path: '/actions', query, reply }, signal);
      for (const { id, status, error } of actions) {
        const failure = `Hetzner Cloud: the assignment ended in ${error?.code ?? 'an error'}`;
        if (status !== 'running')
          ended.set(id, status === 'error' ? new ProviderError('unavailable', failure) : undefined);
      }
    }
    return ended;
  }
}
