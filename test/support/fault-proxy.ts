// A loopback proxy in front of the real API server that spoils chosen requests.
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import { Agent, createServer, request } from 'node:https';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream/promises';
import type { ControlPlane } from './control-plane.ts';

export interface Seen {
  method: string;
  url: URL;
  headers: IncomingHttpHeaders;
}

/** `forward` sends the request on, and gives the real answer to do with as the fault likes. */
export type Fault = (response: ServerResponse, forward: () => Promise<IncomingMessage>) => unknown;
export type FaultProxy = Awaited<ReturnType<typeof startFaultProxy>>;

export const isWatch = ({ url }: Seen) => url.searchParams.has('watch');
export const isList = ({ url }: Seen) => url.searchParams.has('limit');
export const isWrite = ({ method }: Seen) => method !== 'GET';
export const isAny = () => true;

export const statusObject = (code: number, message = `injected ${code}`) => ({ kind: 'Status', code, message });

export const refuse =
  (code: number, headers = {}): Fault =>
  (response) =>
    response.writeHead(code, headers).end(JSON.stringify(statusObject(code)));
export const hang: Fault = () => {};
export const reset: Fault = (response) => response.destroy();
export const loseReply: Fault = async (response, forward) => {
  (await forward()).resume();
  response.destroy();
};

function relay(answer: IncomingMessage, response: ServerResponse) {
  response.writeHead(answer.statusCode!, answer.headers).flushHeaders();
  return pipeline(answer, response);
}

/** A fault that lets the server answer, and keeps that answer back until `deliver`. */
export function heldReply() {
  let deliver!: () => void;
  let onAnswer!: () => void;
  const delivery = new Promise<void>((resolve) => (deliver = resolve));
  const answered = new Promise<void>((resolve) => (onAnswer = resolve));
  const fault: Fault = async (response, forward) => {
    const answer = await forward();
    onAnswer();
    await delivery;
    await relay(answer, response);
  };
  return { fault, answered, deliver };
}

export async function startFaultProxy(cluster: ControlPlane) {
  const cert = readFileSync(cluster.caFile);
  const agent = new Agent({ ca: cert, keepAlive: true });
  const seen: Seen[] = [];
  const streams = new Map<ServerResponse, IncomingMessage>();
  let rules: { matches: (request: Seen) => boolean; fault: Fault; times: number }[] = [];
  let connections = 0;

  async function serve(incoming: IncomingMessage, response: ServerResponse) {
    const { method = 'GET', headers } = incoming;
    const current = { method, headers, url: new URL(incoming.url!, cluster.url) };
    seen.push(current);
    const forward = () =>
      new Promise<IncomingMessage>((resolve, reject) =>
        incoming.pipe(request(current.url, { method, headers, agent }, resolve)).on('error', reject),
      );
    const rule = rules.find(({ matches, times }) => times > 0 && matches(current));
    if (rule) {
      rule.times--;
      return rule.fault(response, forward);
    }
    const answer = await forward();
    if (isWatch(current)) streams.set(response, answer);
    await relay(answer, response).finally(() => streams.delete(response));
  }

  const key = readFileSync(cluster.keyFile);
  const server = createServer({ cert, key }, (incoming, response) => {
    serve(incoming, response).catch(() => response.destroy());
  });
  server.on('connection', () => connections++).listen(0, '127.0.0.1');
  await once(server, 'listening');
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return {
    url,
    /** The administrator's, through this proxy. */
    kubeconfig: cluster.writeKubeconfig(cluster.token, url),
    seen,
    connections: () => connections,
    openWatches: () => streams.size,
    inject: (matches: (request: Seen) => boolean, fault: Fault, times = 1) => rules.push({ matches, fault, times }),
    heal: () => (rules = []),
    /** Cuts the open watches off from the server. They hang, unless `then` does more. */
    seizeWatches(then: (response: ServerResponse) => unknown = () => {}) {
      for (const [response, answer] of streams) {
        answer.unpipe(response);
        then(response);
      }
      streams.clear();
    },
    stop() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
}
