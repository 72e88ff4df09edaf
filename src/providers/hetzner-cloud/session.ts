// Calls to Hetzner Cloud, made only with a token of the right project. No URL or reply names a project, and with another
// project's token every address would read as gone while it is still billed.
import { type Environment, ProviderError, type RecordedBlock } from '../contract.ts';
import { type Credential, hashOf, readCredential } from '../credentials.ts';
import { type Call, HttpClient, path } from '../http.ts';
import { Allowance } from './allowance.ts';
import { faultIn, unlessCode } from './errors.ts';
import { FLOATING_IPS, type FloatingIp, floatingIpSchema, oneAction, oneFloatingIp } from './floating-ip.ts';
import { listAll } from './pages.ts';
import { type Settings, tokenSource } from './settings.ts';

/** A move that hangs is an outage, and repeating one does no harm. */
const URGENT_DEADLINE_MS = 5000;

export class Session {
  readonly allowance = new Allowance();
  /** What the ledger holds of this project. */
  recorded: () => readonly RecordedBlock[] = () => [];
  readonly #settings: Settings;
  readonly #environment: Environment;
  #current: Connection | undefined;

  constructor(settings: Settings, environment: Environment) {
    this.#settings = settings;
    this.#environment = environment;
  }

  readToken(): Credential {
    return readCredential(tokenSource(this.#settings), this.#environment);
  }

  async connect(signal: AbortSignal): Promise<Connection> {
    const token = this.readToken();
    if (this.#current?.tokenHash !== hashOf(token))
      this.#current = new Connection(this.#settings.baseURL, token, this.allowance);
    const connection = this.#current;
    const recorded = connection.proof ? [] : this.recorded();
    if (recorded.length > 0) {
      connection.proof = this.#prove(connection, recorded, token, signal);
      connection.proof.catch(() => (connection.proof = undefined));
    }
    await connection.proof;
    return connection;
  }

  /** A token is of the right project if a recorded floating IP was last seen with it, or can be seen with it now. */
  async #prove(
    connection: Connection,
    recorded: readonly RecordedBlock[],
    { origin }: Credential,
    signal: AbortSignal,
  ): Promise<void> {
    if (recorded.some(({ tokenHash }) => tokenHash === connection.tokenHash)) return;
    const shown = new Set((await connection.floatingIps(signal)).map(({ id }) => String(id)));
    if (recorded.some(({ id }) => shown.has(id))) return;
    const problem = `the token shows none of the floating IPs of project ${this.#settings.project}`;
    throw new ProviderError('credentials', `Hetzner Cloud: ${problem}, so it is another project's (check ${origin})`);
  }
}

/** Keeps to one token, so that a file which changes between two calls cannot mix the answers of two projects. */
export class Connection {
  readonly tokenHash: string;
  /** That the token is of the right project. Calls that start together share one. */
  proof: Promise<void> | undefined;
  readonly #http: HttpClient;
  readonly #urgent: HttpClient;

  constructor(baseURL: string, token: Credential, allowance: Allowance) {
    const { value, origin } = token;
    const options = {
      name: 'Hetzner Cloud',
      baseURL,
      authorize: () => ({ headers: { Authorization: `Bearer ${value}` }, secrets: [value], origin }),
      faultIn,
      onReply: allowance.note.bind(allowance),
    };
    this.tokenHash = hashOf(token);
    this.#http = new HttpClient(options);
    this.#urgent = new HttpClient({ ...options, deadlineMs: URGENT_DEADLINE_MS });
  }

  call<Reply>(call: Call<Reply>, signal: AbortSignal): Promise<Reply> {
    return this.#http.call(call, signal);
  }

  callUrgently<Reply>(call: Call<Reply>, signal: AbortSignal): Promise<Reply> {
    return this.#urgent.call(call, signal);
  }

  floatingIps(signal: AbortSignal): Promise<FloatingIp[]> {
    return listAll((call) => this.call(call, signal), 'floating_ips', floatingIpSchema);
  }

  /** A 404 without Hetzner's code may come from a proxy or a wrong baseURL, and proves nothing. */
  floatingIp(id: string, signal: AbortSignal): Promise<FloatingIp | undefined> {
    const call = { method: 'GET', path: FLOATING_IPS + path`/${id}`, reply: oneFloatingIp } as const;
    return unlessCode(['not_found'], this.call(call, signal));
  }

  /** Resolves to the action's id, or to nothing if another action runs or somebody else has just unassigned it. */
  async unassign(id: string, signal: AbortSignal): Promise<string | undefined> {
    const call = { method: 'POST', path: FLOATING_IPS + path`/${id}/actions/unassign`, reply: oneAction } as const;
    return (await unlessCode(['locked', 'conflict', 'service_error'], this.call(call, signal)))?.id;
  }
}
