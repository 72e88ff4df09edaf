import type * as z from 'zod';
import { choice, httpUrl, parsed, section, text } from '../../schema/values.ts';
import type { CredentialSource } from '../credentials.ts';

export const settingsSchema = section({
  type: choice('phoenixnap'),
  location: parsed(
    (typed) => (/^[a-z]+$/i.test(typed) ? typed.toUpperCase() : undefined),
    'a location, such as PHX or ASH',
  ).describe('Where to order, such as PHX'),
  publicNetworkID: parsed(
    (typed) => (/^[\w-]{1,100}$/.test(typed) ? typed.toLowerCase() : undefined),
    "a public network's ID, such as 60473c2509268bc77fd06d29",
  ).describe('The public network, in that location, that blocks are assigned to'),
  clientIDFile: text.optional().describe('A file with the OAuth client ID; or PNAP_CLIENT_ID'),
  clientSecretFile: text.optional().describe('A file with the OAuth client secret; or PNAP_CLIENT_SECRET'),
  baseURL: httpUrl.default('https://api.phoenixnap.com').describe("The API's address"),
  tokenURL: httpUrl
    .default('https://auth.phoenixnap.com/auth/realms/BMC/protocol/openid-connect/token')
    .describe('Where the client credentials are exchanged for a token'),
});

export type Settings = z.output<typeof settingsSchema>;

export function clientSources(settings: Settings): [id: CredentialSource, secret: CredentialSource] {
  const source = (what: string, variable: string, fileKey: 'clientIDFile' | 'clientSecretFile'): CredentialSource => ({
    what,
    variable,
    fileKey,
    file: settings[fileKey],
  });
  return [
    source('phoenixNAP client ID', 'PNAP_CLIENT_ID', 'clientIDFile'),
    source('phoenixNAP client secret', 'PNAP_CLIENT_SECRET', 'clientSecretFile'),
  ];
}
