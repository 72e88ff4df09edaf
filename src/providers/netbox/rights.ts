// Whether the token may write, found out without writing.
import * as z from 'zod';
import type { MissingRight, Writes } from '../contract.ts';
import { unlessStatus } from '../http.ts';
import { type Kind, KINDS, type NetBoxClient, unlessGone } from './client.ts';

const METHODS = { add: 'POST', change: 'PUT' };
type Action = keyof typeof METHODS;

const metadata = z.object({ actions: z.record(z.string(), z.unknown()).default({}) });
const permission = z.object({ enabled: z.boolean(), actions: z.array(z.string()), object_types: z.array(z.string()) });
const user = z.object({ permissions: z.array(permission) });

export async function missingRights(
  netbox: NetBoxClient,
  writes: Writes,
  hideAddresses: boolean | undefined,
): Promise<MissingRight[]> {
  const needs: [Kind, Action[]][] = [['prefix', writes === 'order' ? ['add', 'change'] : []]];
  if (hideAddresses ?? true) needs.push(['IP range', ['add']]);
  const problems: MissingRight[] = [];
  for (const [kind, actions] of needs) {
    const missing = await missingOn(netbox, kind, actions);
    if (missing.length === 0) continue;
    problems.push({
      message: `its token may not ${missing.join(' or ')} any ${kind}.`,
      fix: `In NetBox, tick "Write enabled" on the token, and give its user ${[...actions, 'delete'].join(', ')} on that object type.`,
      // Blocks work unhidden, so only a config that asks for hiding fails without it.
      isOptional: kind === 'IP range' && hideAddresses === undefined,
    });
  }
  return problems;
}

/** `delete` is always needed: even an order deletes its own prefix when it loses a race. */
async function missingOn(netbox: NetBoxClient, kind: Kind, needed: readonly Action[]): Promise<string[]> {
  // OPTIONS lists the writes that the token may make, all but DELETE.
  const { actions } = await netbox.call({ method: 'OPTIONS', path: KINDS[kind].at, reply: metadata });
  const missing = needed.filter((action) => !(METHODS[action] in actions));
  if (missing.length > 0) return missing;
  const isWriteEnabled = Object.keys(actions).length > 0;
  return (isWriteEnabled && (await isGrantedDelete(netbox, kind))) || (await passesDelete(netbox, kind))
    ? []
    : ['delete'];
}

/** From NetBox 4.5, users can read their direct permissions. A group's, a superuser's and DEFAULT_PERMISSIONS do not show. */
async function isGrantedDelete(netbox: NetBoxClient, kind: Kind): Promise<boolean> {
  const self = await netbox.call({ method: 'GET', path: '/authentication-check/', reply: user }).catch(() => undefined);
  if (!self) return false;
  const grants = self.permissions.filter(({ enabled, actions }) => enabled && actions.includes('delete'));
  return grants.some((each) => each.object_types.includes(KINDS[kind].type));
}

/** No record has the id 0. NetBox answers 403 before it looks for one, and 404 after. */
async function passesDelete(netbox: NetBoxClient, kind: Kind): Promise<boolean> {
  const call = netbox.call({ method: 'DELETE', path: `${KINDS[kind].at}0/`, reply: z.unknown() });
  return (
    (await unlessStatus(
      [403],
      unlessGone(call).then(() => true),
    )) ?? false
  );
}
