import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Registry } from 'prom-client';
import type { Listen } from '../config/config.ts';
import { messageOf } from '../core/errors.ts';

/** `unreadiness` says why this process could not act if it were the leader. No provider has a say in it. */
export async function serve(
  { host, port }: Listen,
  registry: Registry,
  unreadiness: () => string | undefined,
): Promise<{ server: Server; port: number }> {
  const answer = async (path: string): Promise<[status: number, body: string, type?: string]> => {
    if (path === '/healthz') return [200, 'ok\n'];
    if (path === '/metrics') return [200, await registry.metrics(), registry.contentType];
    if (path !== '/readyz') return [404, 'not found\n'];
    const reason = unreadiness();
    return reason === undefined ? [200, 'ok\n'] : [503, `${reason}\n`];
  };
  const server = createServer((request, response) => {
    void answer(request.url?.split('?')[0] ?? '')
      .catch((error: unknown): [number, string] => [500, `${messageOf(error)}\n`])
      .then(([status, body, type = 'text/plain; charset=utf-8']) =>
        response.writeHead(status, { 'Content-Type': type }).end(body),
      );
  });
  try {
    await once(server.listen(port, host), 'listening');
  } catch (error) {
    throw new Error(`cannot listen on port ${port} (${messageOf(error)}): change \`listen\` in the config`, {
      cause: error,
    });
  }
  return { server, port: (server.address() as AddressInfo).port };
}
