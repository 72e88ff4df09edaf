// Traffic for a floating IP goes only to the server that it is assigned to.
import * as z from 'zod';
import { ProviderError, type Router } from '../contract.ts';
import { path } from '../http.ts';
import { hasCode } from './errors.ts';
import { FLOATING_IPS } from './floating-ip.ts';
import { listAll } from './pages.ts';
import type { Session } from './session.ts';
import type { Settings } from './settings.ts';

const serverSchema = z.object({ id: z.int(), name: z.string().toLowerCase() });

const actionReply = z.object({
  action: z.object({
    id: z.int(),
    status: z.enum(['running', 'success', 'error']),
    error: z
      .object({ code: z.string().regex(/^\w{1,63}$/) })
      .nullish()
      .catch(undefined),
  }),
});

export class HetznerRouter implements Router {
  readonly #settings: Settings;
  readonly #session: Session;

  constructor(settings: Settings, session: Session) {
    this.#settings = settings;
    this.#session = session;
  }

  get isRationed(): boolean {
    return this.#session.allowance.isLow;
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

  async move(id: string, server: string, signal: AbortSignal): Promise<string | undefined> {
    const connection = await this.#session.connect(signal);
    const call = { method: 'POST', path: FLOATING_IPS + path`/${id}/actions/assign`, reply: actionReply } as const;
    try {
      return unfinished(await connection.callUrgently({ ...call, body: { server: Number(server) } }, signal));
    } catch (error) {
      // The API lists this error without saying when it comes. Unassigning first every time would double the outage.
      if (!hasCode(error, 'floating_ip_assigned')) throw error;
      if (String((await connection.floatingIp(id, signal))?.server) === server) return undefined;
      await connection.unassign(id, signal);
      throw new ProviderError('unavailable', `Hetzner Cloud: floating IP ${id} has to leave its server first`);
    }
  }

  async hasFinished(action: string, signal: AbortSignal): Promise<boolean> {
    const connection = await this.#session.connect(signal);
    const call = { method: 'GET', path: path`/actions/${action}`, reply: actionReply } as const;
    return unfinished(await connection.callUrgently(call, signal)) === undefined;
  }
}

/** The action's id while it runs. Throws if it has failed. */
function unfinished({ action: { id, status, error } }: z.output<typeof actionReply>): string | undefined {
  if (status !== 'error') return status === 'running' ? String(id) : undefined;
  throw new ProviderError('unavailable', `Hetzner Cloud: the assignment ended in ${error?.code ?? 'an error'}`);
}
