// The running NetBox, as its administrator sees it. For any *.netbox.ts file in this folder.
import { inject } from 'vitest';
import { netbox } from '../../src/providers/netbox/index.ts';
import { createProvider } from '../providers/contract.ts';

/** `v1` and `v2` have the documented permissions and no others. server/wsgi_with_users.py makes the other tokens. */
export const { url, tokens } = inject('netbox');

export async function admin(method: string, path: string, body?: unknown) {
  const response = await fetch(`${url}/api/${path}`, {
    method,
    headers: { Authorization: `Bearer ${tokens.admin}`, 'Content-Type': 'application/json' },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${path} answered ${response.status}: ${text}`);
  return text && JSON.parse(text);
}

export const add = (kind: string, body: unknown) => admin('POST', `${kind}/`, body);
export const addPrefix = (prefix: string, fields = {}) => add('ipam/prefixes', { prefix, ...fields });
export const addTag = (slug: string) => add('extras/tags', { name: slug, slug });

export async function all(kind: string) {
  const records = [];
  for (;;) {
    const page = await admin('GET', `${kind}/?limit=0&offset=${records.length}`);
    records.push(...page.results);
    if (!page.next) return records;
  }
}

/** The prefixes that poolsync made, in any state. */
export async function ownedPrefixes() {
  return (await all('ipam/prefixes')).filter(({ description }) => description.includes('usage=poolsync'));
}

export async function emptyNetBox() {
  const kinds = [
    'ipam/ip-addresses',
    'ipam/ip-ranges',
    'ipam/prefixes',
    'ipam/vrfs',
    'tenancy/tenants',
    'extras/tags',
    'extras/custom-fields',
    'ipam/roles',
    'dcim/locations',
    'dcim/sites',
    'dcim/site-groups',
    'dcim/regions',
  ];
  for (const kind of kinds) {
    const ids = (await all(kind)).map(({ id }) => ({ id }));
    if (ids.length > 0) await admin('DELETE', `${kind}/`, ids);
  }
}

export const PARENT = '192.0.2.0/24';

/** The provider's section of a config. Hiding is off, since `v1` and `v2` may not write IP ranges. */
export const settingsOf = (settings = {}) => ({
  type: 'netbox',
  url,
  parents: [PARENT],
  hideAddresses: false,
  ...settings,
});

/** A provider of its own, as each cluster has. */
export const connect = (settings = {}, token = tokens.v2) =>
  createProvider(netbox, settingsOf(settings), { NETBOX_TOKEN: token }).api;

export const isCreate = (method: string, path: string) => method === 'POST' && path === '/api/ipam/prefixes/';
