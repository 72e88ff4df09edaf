import type * as z from 'zod';
import { FAMILIES } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { choice, httpUrl, section, text } from '../../schema/values.ts';
import type { Offer, ProviderType } from '../contract.ts';
import { readCredential, readSettingFile, readVariable, routeOf } from '../credentials.ts';
import { SOURCE_PREFIX, WebhookApi } from './api.ts';
import { PlugInClient } from './client.ts';
import { LARGEST_BLOCK } from './protocol.ts';

const settings = section({
  type: choice('webhook'),
  url: httpUrl.describe("The plug-in's address, without /v1"),
  tokenFile: text.optional().describe('File that holds the bearer token; WEBHOOK_TOKEN, or none, if left out'),
  caFile: text.optional().describe("PEM file of the authority that signed the plug-in's certificate"),
});
type Settings = z.output<typeof settings>;

/** Nothing is ordered on this guess. It names both families, so that a Service waits for the plug-in and not for a family. */
const PROVISIONAL_OFFER: Offer = {
  families: FAMILIES,
  smallestBlock: 1,
  largestBlock: LARGEST_BLOCK,
  reservedPerBlock: 0,
  billed: false,
  space: new RangeSet(),
};

export const webhook: ProviderType<Settings> = {
  type: 'webhook',
  settings,
  create: ({ url: typed, caFile, tokenFile }, environment) => {
    const url = typed.replace(/(?<!\/)\/v1$/, '');
    const source = { what: "plug-in's token", variable: 'WEBHOOK_TOKEN', fileKey: 'tokenFile', file: tokenFile };
    const hasToken = tokenFile !== undefined || readVariable(environment, source.variable) !== undefined;
    const client = new PlugInClient({
      url,
      token: () => (hasToken ? readCredential(source, environment) : undefined),
      ca: caFile === undefined ? undefined : (): string => readSettingFile('caFile', caFile),
    });
    return {
      source: SOURCE_PREFIX,
      offer: PROVISIONAL_OFFER,
      isProvisional: true,
      isPlugIn: true,
      credential: hasToken ? routeOf([url], [source], environment) : undefined,
      api: new WebhookApi(client),
    };
  },
};
