// Runs a plug-in's script behind a proxy that holds every exchange to the OpenAPI file.
import { text } from 'node:stream/consumers';
import { expect, onTestFinished } from 'vitest';
import { type Process, scratchDir, startProcess } from '../support/processes.ts';
import { serve } from '../support/providers/loopback.ts';
import { checkExchange } from '../support/providers/plug-in.ts';
import { freePort } from '../support/wait.ts';

const parsed = (body: string) => (body === '' ? undefined : JSON.parse(body));

export async function startScript(script: string, env = {}) {
  const [folder, port] = [scratchDir('plug-in'), await freePort()];
  const direct = `http://127.0.0.1:${port}`;
  const violations: string[] = [];
  const proxy = await serve(async (request, response) => {
    const { method = '', url = '', headers } = request;
    const body = await text(request);
    const sent = { method, headers: { Authorization: headers.authorization ?? '' }, body: body || undefined };
    const answer = await fetch(direct + url, sent).catch(() => undefined);
    const reply = await answer?.text().catch(() => undefined);
    if (!answer || reply === undefined) return response.destroy();
    const { pathname: path, searchParams: query } = new URL(url, direct);
    violations.push(
      ...checkExchange({ method, path, query, body: parsed(body), status: answer.status, reply: parsed(reply) }),
    );
    return response.writeHead(answer.status).end(reply);
  });

  let running: Process;
  async function start() {
    running = startProcess('python3', ['-I', '-S', '-c', script], {
      cwd: folder.path,
      env: { PATH: process.env.PATH, PORT: String(port), ...env },
    });
    await running.until('answer', () => fetch(`${direct}/v1/offer`));
  }
  await start();
  onTestFinished(async () => {
    await Promise.all([running.kill(), proxy.stop()]);
    folder.remove();
    expect(violations).toEqual([]);
  });
  return { url: proxy.url, start, kill: () => running.kill() };
}
