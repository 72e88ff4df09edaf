// Turns a kubeconfig into request options that share one keep-alive pool.
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { existsSync, readFileSync } from 'node:fs';
import type { Agent, RequestOptions } from 'node:https';
import { rootCertificates } from 'node:tls';
import { messageOf } from '../core/errors.ts';
import { KubeError } from './cluster.ts';
import { type ExecCredential, runPlugin } from './exec-plugin.ts';
import { type ClusterChoice, type Login, loadKubeconfig, type UserEntry } from './kubeconfig.ts';
import { proxyFor } from './proxy.ts';

const REUSE_MS = 60_000;
/** Shorter than the idle limits of API servers and common load balancers, so that we hang up first. */
const IDLE_SOCKET_MS = 25_000;
/** Of Debian and Alpine, of Red Hat, and of SUSE. */
const SYSTEM_CA_FILES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
];

export class Credentials {
  readonly server: string;
  readonly proxy: URL | undefined;
  readonly #choice: ClusterChoice;
  readonly #closed = new AbortController();
  #login: Login;
  #issued: ExecCredential | undefined;
  #obtaining: Promise<RequestOptions> | undefined;
  #cached: { options: RequestOptions; at: number } | undefined;
  #pool: { agent: Agent; certificates: string } | undefined;

  constructor(choice: ClusterChoice) {
    this.#login = loadKubeconfig(choice);
    this.#choice = { kubeconfig: choice.kubeconfig, context: this.#login.context };
    this.server = this.#login.cluster.server;
    this.proxy = proxyFor(this.#login, process.env);
  }

  /** Requests that wait at the same time share one login. */
  async options(): Promise<RequestOptions> {
    if (this.#issued && this.#issued.expiresAt <= Date.now()) this.#issued = this.#cached = undefined;
    if (this.#cached && performance.now() - this.#cached.at < REUSE_MS) return this.#cached.options;
    return (this.#obtaining ??= this.#obtain().finally(() => (this.#obtaining = undefined)));
  }

  /**
   * Drops credentials that the API server has refused, unless they are replaced already. The cluster stays the one we
   * started with, whatever the files now say.
   */
  reread(refused: RequestOptions): void {
    if (refused !== this.#cached?.options) return;
    this.#issued = this.#cached = undefined;
    const login = loadKubeconfig(this.#choice);
    if (login.cluster.server === this.server) this.#login = login;
  }

  closeIdleSockets(): void {
    for (const socket of Object.values(this.#pool?.agent.freeSockets ?? {}).flat()) socket?.destroy();
  }

  /** Also ends a plugin that is still running. */
  close(): void {
    this.#closed.abort();
    this.closeIdleSockets();
  }

  async #obtain(): Promise<RequestOptions> {
    let options: RequestOptions;
    try {
      options = await this.#authenticate();
    } catch (error) {
      throw new KubeError(`no credentials (${messageOf(error)}); check the kubeconfig or the pod's ServiceAccount`);
    }

    // The library makes a new agent each time, and has no setting for keep-alive.
    const certificates = [options.ca, options.cert].flat().join();
    if (this.#pool?.certificates !== certificates) {
      const agent = Object.assign(options.agent as Agent, { keepAlive: true });
      // Given to the library instead, this limit would also end quiet watches behind a SOCKS proxy.
      agent.options.timeout = IDLE_SOCKET_MS;
      this.#pool = { agent, certificates };
    }
    this.#cached = { options: { ...options, agent: this.#pool.agent }, at: performance.now() };
    return this.#cached.options;
  }

  async #authenticate(): Promise<RequestOptions> {
    const { cluster } = this.#login;
    const { protocol, href } = new URL(this.server);
    const isPlain = protocol === 'http:';
    const isInsecure = cluster['insecure-skip-tls-verify'] === true;
    // Credentials travel in the clear only where the kubeconfig asks for no security.
    const user = isPlain && !isInsecure ? {} : this.#login.user;
    const token = tokenOf(user);
    const hasOwn = token ?? user.username ?? user['client-certificate'] ?? user['client-certificate-data'];
    if (user.exec && !hasOwn) this.#issued ??= await runPlugin(user.exec, cluster, this.#closed.signal);

    const library = new KubeConfig();
    library.loadFromClusterAndUser(
      {
        name: 'cluster',
        server: href,
        caFile: isPlain ? undefined : cluster['certificate-authority'],
        caData: cluster['certificate-authority-data'],
        // The library refuses plain HTTP without this.
        skipTLSVerify: isInsecure || isPlain,
        tlsServerName: cluster['tls-server-name'],
        // kubectl leaves it to a SOCKS proxy to look the name up, which the library does only for socks5h.
        proxyUrl: this.proxy?.href.replace(/^socks5:/, 'socks5h:'),
      },
      {
        name: 'user',
        token: token ?? this.#issued?.token,
        username: user.username,
        password: user.password ?? '',
        certFile: user['client-certificate'],
        certData: user['client-certificate-data'],
        keyFile: user['client-key'],
        keyData: user['client-key-data'],
        authProvider: user['auth-provider'],
      },
    );
    const options = {
      headers: impersonation(this.#login.user),
      ca: (cluster['certificate-authority'] ?? cluster['certificate-authority-data']) ? undefined : systemCas(),
      // Like kubectl, trust the given CA even if it is no root.
      allowPartialTrustChain: true,
      cert: this.#issued?.cert,
      key: this.#issued?.key,
    };
    await library.applyToHTTPSOptions(options);
    return options;
  }
}

/** A file wins, since it is what gets rotated. */
function tokenOf({ token, tokenFile }: UserEntry): string | undefined {
  if (tokenFile === undefined || (token !== undefined && !existsSync(tokenFile))) return token?.trim();
  return readFileSync(tokenFile, 'utf8').trim();
}

/** The library knows only `as`. */
function impersonation(user: UserEntry): Record<string, string | string[]> {
  const headers = Object.entries({
    'Impersonate-User': user.as,
    'Impersonate-Uid': user['as-uid'],
    'Impersonate-Group': user['as-groups'],
  });
  for (const [key, values] of Object.entries(user['as-user-extra'] ?? {}))
    headers.push([`Impersonate-Extra-${encodeURIComponent(key)}`, values]);
  // Node sends a byte for each character, and the API server reads UTF-8.
  const bytesOf = (value: string): string => Buffer.from(value).toString('latin1');
  return Object.fromEntries(headers.flatMap(([name, value]) => (value ? [[name, [value].flat().map(bytesOf)]] : [])));
}

/** kubectl trusts what the system does, such as a company's own CA. Node trusts only its own list. */
function systemCas(): string[] {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const files = [SSL_CERT_FILE || SYSTEM_CA_FILES.find((file) => existsSync(file)), NODE_EXTRA_CA_CERTS];
  return [
    ...rootCertificates,
    ...files.flatMap((file) => (file && existsSync(file) ? readFileSync(file, 'utf8') : [])),
  ];
}
