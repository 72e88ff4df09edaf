// The protocol's six calls. Replies have the right shape; whether they make sense is for the caller to judge.
import * as z from 'zod';
import { unlessError } from '../../core/errors.ts';
import { type Owner, ProviderError } from '../contract.ts';
import type { Credential } from '../credentials.ts';
import { type Authorization, type Call, HttpClient, LONGEST_RETRY_AFTER_MS, path, StatusError } from '../http.ts';
import { PagedList } from '../reply-limits.ts';
import {
  type BlockMessage,
  blockMessage,
  failureMessage,
  type OfferMessage,
  offerMessage,
  pageMessage,
} from './protocol.ts';

export interface Connection {
  readonly url: string;
  /** Both throw a ProviderError. */
  readonly token: () => Credential | undefined;
  readonly ca: (() => string) | undefined;
}

/** The plug-in says that it has no such block. */
class Gone extends ProviderError {}

export class PlugInClient {
  readonly connection: Connection;
  readonly #http: HttpClient;

  constructor(connection: Connection) {
    const { url, token, ca } = connection;
    this.connection = connection;
    this.#http = new HttpClient({
      name: 'plug-in',
      baseURL: url,
      authorize: () => authorization(token()),
      faultIn: (body) => {
        const fault = failureMessage.safeParse(body).data?.fault;
        return fault === 'gone' ? 'refused' : fault;
      },
      ca,
    });
  }

  offer(signal: AbortSignal): Promise<OfferMessage> {
    return this.#call({ method: 'GET', path: '/v1/offer', status: 200, reply: offerMessage }, signal);
  }

  async list(signal: AbortSignal): Promise<BlockMessage[]> {
    const call = { method: 'GET', path: '/v1/blocks', status: 200, reply: pageMessage } as const;
    const pageOf = new PagedList();
    const blocks: BlockMessage[] = [];
    let next: string | undefined;
    do {
      const page = await this.#call({ ...call, query: { next }, pageOf }, signal);
      blocks.push(...page.blocks);
      next = page.next;
    } while (next);
    return blocks;
  }

  /** Undefined if it is gone. */
  async get(id: string, signal: AbortSignal): Promise<BlockMessage | undefined> {
    const call = { method: 'GET', path: path`/v1/blocks/${id}`, status: 200, reply: blockMessage } as const;
    const block = await unlessGone(this.#call(call, signal));
    if (block === undefined || block.id === id) return block;
    throw new ProviderError('unavailable', `plug-in: GET ${call.path} answered with another block, ${block.id}`);
  }

  order(body: object, signal: AbortSignal): Promise<BlockMessage> {
    return this.#call({ method: 'POST', path: '/v1/blocks', body, status: 201, reply: blockMessage }, signal);
  }

  setOwner(id: string, body: Owner, signal: AbortSignal): Promise<BlockMessage> {
    const call = { method: 'PUT', path: path`/v1/blocks/${id}/owner`, body, status: 200, reply: blockMessage } as const;
    return this.#call(call, signal);
  }

  async delete(id: string, signal: AbortSignal): Promise<void> {
    const call = { method: 'DELETE', path: path`/v1/blocks/${id}`, status: 204, reply: z.unknown() } as const;
    await unlessGone(this.#call(call, signal));
  }

  async #call<Reply>(call: Call<Reply>, signal: AbortSignal): Promise<Reply> {
    try {
      return await this.#http.call(call, signal);
    } catch (error) {
      throw error instanceof StatusError ? failureOf(error, call.method === 'GET') : error;
    }
  }
}

function authorization(token: Credential | undefined): Authorization {
  if (!token) return { headers: {}, secrets: [], origin: 'WEBHOOK_TOKEN or tokenFile, of which neither is set' };
  return { headers: { Authorization: `Bearer ${token.value}` }, secrets: [token.value], origin: token.origin };
}

/** A status alone may be a proxy's, or a web framework's after the work was done, so it settles nothing. */
function failureOf(error: StatusError, isRead: boolean): ProviderError {
  const { status, fault, message, retryAfterMs } = error;
  const failure = error.read(failureMessage);
  if (failure?.fault === 'gone' && status === 404) return new Gone('refused', message);
  if (!failure || failure.fault === 'gone') {
    const ofRead = fault === 'credentials' ? fault : 'unavailable';
    return new ProviderError(isRead ? ofRead : 'unclear', `${message}, with no valid fault`, retryAfterMs);
  }
  const { retryAfterSeconds: seconds } = failure;
  const waitMs = seconds === undefined ? retryAfterMs : Math.min(seconds * 1000, LONGEST_RETRY_AFTER_MS);
  return new ProviderError(fault, message, waitMs);
}

function unlessGone<T>(call: Promise<T>): Promise<T | undefined> {
  return unlessError((error) => error instanceof Gone, call);
}
