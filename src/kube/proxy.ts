// Chooses the proxy for an API server by kubectl's rules, which the library lacks.
import { type Address, parseAddress } from '../addresses/address.ts';
import { contains, parseCidr } from '../addresses/range.ts';
import { UsageError } from '../core/errors.ts';
import type { Login } from './kubeconfig.ts';

const NEVER_PROXIED = ['127.0.0.0/8', '::1'];

export function proxyFor({ context, cluster }: Login, env: NodeJS.ProcessEnv): URL | undefined {
  if (cluster['proxy-url']) return parseProxy(cluster['proxy-url'], "the kubeconfig's proxy-url");
  // In a pod, HTTPS_PROXY is there for the providers, and such a proxy seldom reaches the cluster's own network.
  if (context === undefined) return undefined;

  const server = new URL(cluster.server);
  const read = (name: string): string => env[name] || env[name.toLowerCase()] || '';
  const variable = server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY';
  const proxy = read(variable);
  const exceptions = [...NEVER_PROXIED, ...read('NO_PROXY').toLowerCase().split(',')];
  if (!proxy || server.hostname === 'localhost' || exceptions.some((entry) => matches(entry.trim(), server)))
    return undefined;
  return parseProxy(proxy.includes('://') ? proxy : `http://${proxy}`, variable);
}

function parseProxy(text: string, origin: string): URL {
  if (/^(https?|socks(4a?|5h?)?):/i.test(text) && URL.canParse(text)) return new URL(text);
  throw new UsageError(`${origin} is no proxy's URL: write it as http://HOST:PORT or socks5://HOST:PORT`);
}

/** One entry of NO_PROXY: `*`, a CIDR, or an address or domain with an optional port. */
function matches(entry: string, server: URL): boolean {
  if (entry === '*') return true;
  const address = addressIn(server.hostname);
  const cidr = entry.includes('/') ? parseCidr(entry) : undefined;
  if (cidr) return address !== undefined && contains(cidr, address);

  const [, host = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port !== undefined && port !== (server.port || (server.protocol === 'https:' ? '443' : '80'))) return false;
  if (address !== undefined) return addressIn(host) === address;
  const domain = host.replace(/^\*?\./, '');
  const isForSubdomainsOnly = domain !== host;
  return (
    domain !== '' && (server.hostname.endsWith(`.${domain}`) || (server.hostname === domain && !isForSubdomainsOnly))
  );
}

const addressIn = (host: string): Address | undefined => parseAddress(host.replace(/^\[|\]$/g, ''));
