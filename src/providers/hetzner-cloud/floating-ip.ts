import * as z from 'zod';
import { parseRange } from '../../addresses/range.ts';
import type { Block } from '../contract.ts';
import { ownerOf } from '../tags.ts';

export const FLOATING_IPS = '/floating_ips';

export const floatingIpSchema = z.object({
  id: z.int(),
  type: z.string(),
  ip: z.string().refine((ip) => parseRange(ip) !== undefined),
  server: z.int().nullable(),
  home_location: z.object({ name: z.string() }),
  labels: z.record(z.string(), z.string()),
  blocked: z.boolean(),
  protection: z.object({ delete: z.boolean() }),
});

export type FloatingIp = z.output<typeof floatingIpSchema>;

export const oneFloatingIp = z.object({ floating_ip: floatingIpSchema }).transform((reply) => reply.floating_ip);

export const actionSchema = z.object({
  id: z.int().transform(String),
  status: z.enum(['running', 'success', 'error']),
  error: z
    .object({ code: z.string().regex(/^\w{1,63}$/) })
    .nullish()
    .catch(undefined),
});

export const oneAction = z.object({ action: actionSchema }).transform((reply) => reply.action);

/** A floating IP works on any server of its network zone. Every other location is a zone of its own. */
const EU_CENTRAL = ['fsn1', 'nbg1', 'hel1'];
const zoneOf = (location: string): string => (EU_CENTRAL.includes(location) ? 'eu-central' : location);

const LONGEST_VALUE = 63;
const POOL_END = 'pool-end';

/**
 * A label's value has at most 63 characters, and neither begins nor ends with "-" or ".". So a longer pool name is cut in
 * two, and an X, which no pool's name holds, covers each cut end.
 */
export function toLabels(tags: readonly string[]): Record<string, string> {
  const labels = Object.fromEntries(tags.map((tag) => [tag.split('=')[0] ?? '', tag.split('=')[1] ?? '']));
  const { pool = '' } = labels;
  if (pool.length <= LONGEST_VALUE) return labels;
  const cut = LONGEST_VALUE - 1;
  return { ...labels, pool: `${pool.slice(0, cut)}X`, [POOL_END]: `X${pool.slice(cut)}` };
}

export function tagsOf({ labels }: FloatingIp): string[] {
  const { [POOL_END]: end, ...others } = labels;
  const joined = end && others.pool ? { ...others, pool: others.pool.slice(0, -1) + end.slice(1) } : labels;
  return Object.entries(joined).map(([key, value]) => (value ? `${key}=${value}` : key));
}

export function toBlock(floatingIp: FloatingIp, location: string, tokenHash: string): Block {
  const { id, type, ip, server, home_location: home } = floatingIp;
  const tags = tagsOf(floatingIp);
  const cidr = parseRange(ip);
  return {
    id: String(id),
    state: 'ready',
    cidr,
    usable: cidr && type === 'ipv4' ? [cidr] : [],
    owner: ownerOf(tags),
    tags,
    local: type === 'ipv4' && zoneOf(home.name) === zoneOf(location),
    server: server === null ? undefined : String(server),
    tokenHash,
  };
}
