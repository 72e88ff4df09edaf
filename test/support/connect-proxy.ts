import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect, type AddressInfo, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { onTestFinished } from 'vitest';

/** A proxy for one test. Whatever host a CONNECT names, it leads to this loopback URL, gets this status, or hangs. */
export async function startConnectProxy(behaviour: string | number) {
  const asked: string[] = [];
  const clients: Socket[] = [];
  const server = createServer((_, response) => response.writeHead(405).end());
  server.on('connect', (request, client: Socket) => {
    asked.push(request.url!);
    clients.push(client.on('error', () => {}));
    if (behaviour === 'hang') return;
    if (typeof behaviour === 'number') return void client.end(`HTTP/1.1 ${behaviour} No\r\nContent-Length: 0\r\n\r\n`);
    client.write('HTTP/1.1 200 OK\r\n\r\n');
    pipeline(client, connect(Number(new URL(behaviour).port), '127.0.0.1'), client, () => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const client of clients) client.destroy();
  });
  return { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, asked };
}
