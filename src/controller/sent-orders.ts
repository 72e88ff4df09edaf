// Every other call to a provider can be repeated, but an order that is cut off holds its pool up for orderWindow. So an
// order outlives an edit of the config, and the next controller takes its reply.
import { setMaxListeners } from 'node:events';
import type { Block } from '../providers/contract.ts';
import type { ProviderCall } from '../providers/state.ts';

/** The reason with which a controller is stopped to make way for an edited config. */
export const CONFIG_EDITED = new Error('the config was edited');

/** Far longer than it takes an order to end and a controller to start. */
const KEPT_MS = 600_000;

export interface SentOrder {
  readonly call: ProviderCall & { type: 'order' };
  /** The account that it went to. */
  readonly source: string;
  readonly reply: Promise<Block>;
}

export class SentOrders {
  readonly #byId = new Map<string, SentOrder>();

  get(id: string): SentOrder | undefined {
    return this.#byId.get(id);
  }

  /** `order` is given a signal that follows `acting`, except on an edit. */
  send(
    { call, source }: Omit<SentOrder, 'reply'>,
    order: (signal: AbortSignal) => Promise<Block>,
    acting: AbortSignal,
  ): Promise<Block> {
    const cutOff = new AbortController();
    const follow = (): void => {
      if (acting.aborted && acting.reason !== CONFIG_EDITED) cutOff.abort();
    };
    follow();
    setMaxListeners(0, acting);
    acting.addEventListener('abort', follow);
    const reply = order(cutOff.signal).finally(() => {
      acting.removeEventListener('abort', follow);
      setTimeout(() => this.#byId.delete(call.subject), KEPT_MS).unref();
    });
    this.#byId.set(call.subject, { call, source, reply });
    return reply;
  }
}
