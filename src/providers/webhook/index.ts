import type * as z from 'zod';
import { FAMILIES } from '../../addresses/address.ts';
import { RangeSet } from '../../addresses/range-set.ts';
import { choice, flag, httpUrl, price, section, text } from '../../schema/values.ts';
import { type Environment, type Offer, ProviderError, type ProviderType } from '../contract.ts';
import { type Credential, readCredential, readSettingFile, readVariable, requiredAtStart } from '../credentials.ts';
import { SOURCE_PREFIX, WebhookApi } from './api.ts';
import { isLoopback, PlugInClient } from './client.ts';
import { LARGEST_BLOCK } from './protocol.ts';

const TOKEN_VARIABLE = 'WEBHOOK_TOKEN';

const settings = section({
  type: choice('webhook'),
  url: httpUrl.describe("The plug-in's address, without /v1"),
  tokenFile: text.optional().describe('File that holds the bearer token; WEBHOOK_TOKEN, or none, if left out'),
  caFile: text.optional().describe("PEM file of the authority that signed the plug-in's certificate"),
  allowCleartextToken: flag.default(false).describe('Whether the token may go over plain http beyond loopback'),
  pricePerAddress: price.optional().describe('Monthly price of one address, shown by `status`'),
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

function readToken(given: Settings, environment: Environment): Credential | undefined {
  const { tokenFile } = given;
  if (tokenFile === undefined && readVariable(environment, TOKEN_VARIABLE) === undefined) return undefined;
  const source = { what: "plug-in's token", variable: TOKEN_VARIABLE, fileKey: 'tokenFile', file: tokenFile };
  const token = readCredential(source, environment);
  requireSafeWay(given, token.origin);
  return token;
}

function requireSafeWay({ url, allowCleartextToken }: Settings, origin: string): void {
  if (url.startsWith('https:') || isLoopback(url) || allowCleartextToken) return;
  throw new ProviderError(
    'credentials',
    `the token in ${origin} would reach ${new URL(url).host} in the clear: use https, or set allowCleartextToken: true`,
  );
}

export const webhook: ProviderType<Settings> = {
  type: 'webhook',
  settings,
  create: (given, environment) => {
    const { url, caFile, tokenFile, pricePerAddress } = given;
    if (tokenFile !== undefined)
      requiredAtStart(() => {
        requireSafeWay(given, `tokenFile ${tokenFile}`);
      });
    const client = new PlugInClient({
      url: url.replace(/(?<!\/)\/v1$/, ''),
      token: () => readToken(given, environment),
      ca: caFile === undefined ? undefined : (): string => readSettingFile('caFile', caFile),
    });
    return {
      source: SOURCE_PREFIX,
      offer: PROVISIONAL_OFFER,
      isProvisional: true,
      isPlugIn: true,
      pricePerAddress,
      api: new WebhookApi(client),
    };
  },
};
