import * as z from 'zod';
import { choice, httpUrl, isMapping, section, text, wholeNumber } from '../../schema/values.ts';
import { type Environment, ProviderError } from '../contract.ts';
import {
  checkCredential,
  type Credential,
  type CredentialSource,
  readCredential,
  readSettingFile,
  readVariable,
} from '../credentials.ts';

const DEFAULT_URL = 'https://api.equinix.com/metal/v1';

export const settingsSchema = section({
  type: choice('equinix-metal'),
  projectID: text.optional().describe('The project that holds the reservations; or METAL_PROJECT_ID'),
  metro: text.optional().describe('Where to order, such as da; or METAL_METRO_NAME'),
  facility: text.optional().describe('In place of a metro, such as da11; or METAL_FACILITY_NAME'),
  apiKeyFile: text.optional().describe('A file with the API key, read for each call; or METAL_API_KEY'),
  cloudConfigFile: text.optional().describe("CPEM's cloud-sa.json, for what neither keys nor variables give"),
  addressType: choice('public', 'global').default('public').describe("A metro's addresses, or global anycast ones"),
  vlan: wholeNumber(2, 4094).optional().describe('The number of a VLAN that a Metal Gateway joins each block to'),
  baseURL: httpUrl.optional().describe(`The API's address; by default ${DEFAULT_URL}`),
})
  .refine(({ metro, facility }) => metro === undefined || facility === undefined, {
    path: ['facility'],
    error: 'cannot be set together with metro: remove one',
  })
  .refine(({ vlan, addressType }) => vlan === undefined || addressType === 'public', {
    path: ['vlan'],
    error: 'cannot be set with addressType global, since a Metal Gateway takes no global block: remove one',
  });

export type Settings = z.output<typeof settingsSchema>;

/** The settings, completed from the environment and then from CPEM's file. */
export interface Account {
  readonly baseURL: string;
  readonly projectID: string;
  /** In lower case; at most one is set. */
  readonly metro?: string;
  readonly facility?: string;
  readonly global: boolean;
  readonly vlan?: number;
  /** Why no call can be made. It waits until one is wanted, since `status` runs without the file and the variables. */
  readonly problem?: string;
}

export function resolveAccount(settings: Settings, environment: Environment): Account {
  let file: CloudConfig = {};
  let problem: string | undefined;
  try {
    if (settings.cloudConfigFile !== undefined) file = readCloudConfig(settings.cloudConfigFile);
  } catch (error) {
    problem = (error as ProviderError).message;
  }
  const projectID = settings.projectID ?? readVariable(environment, 'METAL_PROJECT_ID') ?? file.projectid ?? '';
  const located = settings.metro !== undefined || settings.facility !== undefined;
  const metro = located ? settings.metro : (readVariable(environment, 'METAL_METRO_NAME') ?? file.metro);
  const facility = located ? settings.facility : (readVariable(environment, 'METAL_FACILITY_NAME') ?? file.facility);
  const global = settings.addressType === 'global';

  if (projectID === '') problem ??= 'no Equinix Metal project: set projectID or METAL_PROJECT_ID';
  if (metro === undefined && !global && (facility === undefined || settings.vlan !== undefined)) {
    problem ??= `no Equinix Metal metro${facility ? ', which vlan needs' : ''}: set metro or METAL_METRO_NAME`;
  }
  return {
    baseURL: settings.baseURL ?? file['base-url'] ?? DEFAULT_URL,
    projectID: projectID.toLowerCase(),
    metro: metro?.toLowerCase(),
    facility: metro === undefined ? facility?.toLowerCase() : undefined,
    global,
    vlan: settings.vlan,
    problem,
  };
}

export function apiKeySource({ apiKeyFile }: Settings): CredentialSource {
  return { what: 'Equinix Metal API key', variable: 'METAL_API_KEY', fileKey: 'apiKeyFile', file: apiKeyFile };
}

export function readApiKey(settings: Settings, environment: Environment): Credential {
  const { apiKeyFile, cloudConfigFile } = settings;
  const source = apiKeySource(settings);
  if (cloudConfigFile === undefined || (apiKeyFile ?? readVariable(environment, source.variable)) !== undefined) {
    return readCredential(source, environment);
  }
  const { apikey = '' } = readCloudConfig(cloudConfigFile);
  return checkCredential(source.what, apikey, `apiKey in cloudConfigFile ${cloudConfigFile}`);
}

const cloudConfig = z
  .object({ apikey: text, projectid: text, metro: text, facility: text, 'base-url': httpUrl })
  .partial();

type CloudConfig = z.output<typeof cloudConfig>;

/** As Go reads it: keys match in any letter case, and an empty value is no value. */
function readCloudConfig(file: string): CloudConfig {
  const content = readSettingFile('cloudConfigFile', file);
  let json: unknown;
  try {
    json = JSON.parse(content);
  } catch {
    // The parser's message quotes the text, which holds the key.
  }
  if (!isMapping(json)) throw new ProviderError('credentials', `cloudConfigFile ${file} is not a JSON object`);
  const given = Object.entries(json).filter(([, value]) => value !== null && value !== '');
  const result = cloudConfig.safeParse(Object.fromEntries(given.map(([key, value]) => [key.toLowerCase(), value])));
  if (result.success) return result.data;
  const issues = result.error.issues.map(({ path, message }) => `${path.join('.')} ${message}`);
  throw new ProviderError('credentials', `cloudConfigFile ${file}: ${issues.join('; ')}`);
}
