import * as z from 'zod';
import { choice, flag, httpUrl, objectName, parsed, section, text } from '../../schema/values.ts';
import type { CredentialSource } from '../credentials.ts';

export const settingsSchema = section({
  type: choice('hetzner-cloud'),
  project: parsed(
    (typed) => (typed.length <= 63 ? typed.toLowerCase() : undefined),
    'a name of at most 63 characters',
  ).describe("A name of your choice for the token's project; it is stored, so do not change it"),
  location: parsed(
    (typed) => (/^[a-z]+\d*$/i.test(typed) ? typed.toLowerCase() : undefined),
    'a location, such as fsn1 or ash',
  ).describe('Where to order, such as fsn1'),
  follow: flag.default(true).describe('Whether to assign each address to the server that announces it'),
  servers: z
    .record(objectName, text, "must map nodes' names, in lower case, to servers' names or IDs")
    .default({})
    .describe("The server's name or ID for each node that is not named like its server"),
  tokenFile: text.optional().describe('A file with the API token; or HCLOUD_TOKEN'),
  baseURL: httpUrl.default('https://api.hetzner.cloud/v1').describe("The API's address"),
});

export type Settings = z.output<typeof settingsSchema>;

export function tokenSource({ tokenFile }: Settings): CredentialSource {
  return { what: 'Hetzner Cloud API token', variable: 'HCLOUD_TOKEN', fileKey: 'tokenFile', file: tokenFile };
}
