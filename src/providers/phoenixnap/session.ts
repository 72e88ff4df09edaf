import * as z from 'zod';
import type { Environment } from '../contract.ts';
import { hashOf, readCredential } from '../credentials.ts';
import { type Authorization, type Call, HttpClient, preparing, StatusError } from '../http.ts';
import { clientSources, type Settings } from './settings.ts';

const tokenSchema = z.object({ access_token: z.string().regex(/^[!-~]+$/), expires_in: z.number().default(60) });

interface ClientAuthorization extends Authorization {
  /** Stands for the client ID, which belongs to one account. */
  readonly clientHash: string;
}

/** Calls to the API, with an OAuth token that they share until it nears its end or is turned down. */
export class Session {
  readonly #settings: Settings;
  readonly #environment: Environment;
  readonly #api: HttpClient;
  readonly #login: HttpClient;
  #token: Promise<ClientAuthorization> | undefined;
  #renewAt = Infinity;

  constructor(settings: Settings, environment: Environment) {
    this.#settings = settings;
    this.#environment = environment;
    const name = 'phoenixNAP';
    this.#api = new HttpClient({ name, baseURL: settings.baseURL, authorize: (signal) => this.#authorize(signal) });
    this.#login = new HttpClient({ name, baseURL: settings.tokenURL, authorize: () => this.clientAuthorization() });
  }

  async call<Reply>(call: Call<Reply>, signal: AbortSignal): Promise<Reply> {
    const token = this.#authorize(signal);
    await token;
    try {
      return await this.#api.call(call, signal);
    } catch (error) {
      if (!(error instanceof StatusError && error.status === 401)) throw error;
      if (this.#token === token) this.#token = undefined;
      if (call.method !== 'GET') throw error;
      return this.#api.call(call, signal);
    }
  }

  /** Whose token is in use. */
  async client(signal: AbortSignal): Promise<Pick<ClientAuthorization, 'clientHash' | 'origin'>> {
    return this.#authorize(signal);
  }

  /** Throws a ProviderError if a credential is missing. */
  clientAuthorization(): ClientAuthorization {
    const [idSource, secretSource] = clientSources(this.#settings);
    const [id, secret] = [readCredential(idSource, this.#environment), readCredential(secretSource, this.#environment)];
    const basic = btoa(`${encodeURIComponent(id.value)}:${encodeURIComponent(secret.value)}`);
    return {
      headers: { Authorization: `Basic ${basic}` },
      secrets: [id.value, secret.value, basic],
      origin: `${id.origin} and ${secret.origin}`,
      clientHash: hashOf(id),
    };
  }

  #authorize(signal: AbortSignal): Promise<ClientAuthorization> {
    if (this.#token === undefined || performance.now() >= this.#renewAt) {
      this.#renewAt = Infinity;
      this.#token = this.#fetchToken(signal).catch((error: unknown) => {
        this.#token = undefined;
        throw error;
      });
    }
    return this.#token;
  }

  async #fetchToken(signal: AbortSignal): Promise<ClientAuthorization> {
    const { secrets, origin, clientHash } = this.clientAuthorization();
    const body = new URLSearchParams({ grant_type: 'client_credentials' });
    const call = { method: 'POST', path: '', body, reply: tokenSchema, faults: { 400: 'credentials' } } as const;
    const { access_token: token, expires_in: seconds } = await preparing(this.#login.call(call, signal));
    this.#renewAt = performance.now() + seconds * 1000 * 0.8;
    return {
      headers: { Authorization: `Bearer ${token}` },
      secrets: [...secrets, token],
      origin: `${origin}, and that the client has the scopes bmc and tags`,
      clientHash,
    };
  }
}
