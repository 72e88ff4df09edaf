import type * as z from 'zod';
import { FAMILIES } from '../../addresses/address.ts';
import { parseCidr, type Range, sizeOf } from '../../addresses/range.ts';
import { areApart, RangeSet } from '../../addresses/range-set.ts';
import { choice, httpUrl, listOf, parsed, range, section, text } from '../../schema/values.ts';
import type { ProviderType } from '../contract.ts';
import { type Credential, readCredential, readSettingFile, routeOf } from '../credentials.ts';
import { type Authorization, HttpClient } from '../http.ts';
import { NetBoxApi } from './api.ts';
import { SITE_FIELDS } from './fields.ts';
import { edgesOf } from './records.ts';

function parseParent(typed: string): Range | undefined {
  const cidr = parseCidr(typed);
  return cidr && sizeOf(cidr) >= 4n ? cidr : undefined;
}

const settings = section({
  type: choice('netbox'),
  url: httpUrl.describe("NetBox's address, as in a browser"),
  parents: listOf(parsed(parseParent, 'a CIDR of at least 4 addresses, such as 192.0.2.0/24'))
    .refine((parents) => parents.length > 0, 'must hold at least one prefix')
    .refine(areApart, 'must not overlap each other')
    .describe('Prefixes that exist in NetBox; blocks are carved from them, in this order'),
  exclude: listOf(range).default([]).describe('Addresses never to use, besides those that NetBox records'),
  vrf: text.optional().describe("Name or route distinguisher of the parents' VRF; the global table if left out"),
  tenant: text.optional().describe('Slug or name of the tenant to put on new prefixes'),
  ...SITE_FIELDS,
  tokenFile: text.optional().describe('File that holds the API token; NETBOX_TOKEN if left out'),
  caFile: text.optional().describe("PEM file of the authority that signed NetBox's certificate"),
});

function authorization({ value, origin }: Credential): Authorization {
  const scheme = value.startsWith('nbt_') ? 'Bearer' : 'Token';
  // Some answers are told apart by their wording.
  return { headers: { Authorization: `${scheme} ${value}`, 'Accept-Language': 'en' }, secrets: [value], origin };
}

export const netbox: ProviderType<z.output<typeof settings>> = {
  type: 'netbox',
  settings,
  create: ({ url, tokenFile, caFile, ...scope }, environment) => {
    const { parents, exclude } = scope;
    const baseURL = `${url.replace(/(?<!\/)\/api$/, '')}/api`;
    const space = new RangeSet(parents).without(new RangeSet([...exclude, ...parents.flatMap(edgesOf)]));
    const source = { what: 'NetBox API token', variable: 'NETBOX_TOKEN', fileKey: 'tokenFile', file: tokenFile };
    const authorize = (): Authorization => authorization(readCredential(source, environment));
    const ca = caFile === undefined ? undefined : (): string => readSettingFile('caFile', caFile);
    const readCredentials = (): void => {
      authorize();
      ca?.();
    };
    const http = new HttpClient({ name: 'NetBox', baseURL, authorize, ca });
    return {
      source: `netbox ${baseURL}`,
      credential: routeOf([baseURL], [source], environment),
      bounds: { ranges: new RangeSet(parents), exclude: new RangeSet(exclude) },
      offer: {
        families: FAMILIES.filter((family) => space.only(family).size > 0n),
        smallestBlock: 1,
        largestBlock: 65_536,
        reservedPerBlock: 0,
        billed: false,
        space,
      },
      api: new NetBoxApi({ ...scope, space, givenUp: new Set(), http, readCredentials }),
    };
  },
};
