import { RangeSet } from '../../addresses/range-set.ts';
import type { ProviderType } from '../contract.ts';
import { routeOf } from '../credentials.ts';
import { RESERVED_IN_SUBNET } from '../subnet.ts';
import { EquinixMetalApi } from './api.ts';
import { CPEM_VARIABLES } from './cpem.ts';
import { apiKeySource, readApiKey, resolveAccount, type Settings, settingsSchema } from './settings.ts';

const ROUTED = { protocol: 'bgp', because: 'without `vlan`, Equinix Metal routes a block only by BGP' } as const;

export const equinixMetal: ProviderType<Settings> = {
  type: 'equinix-metal',
  settings: settingsSchema,
  impliedBy: CPEM_VARIABLES,
  create: (settings, environment) => {
    const account = resolveAccount(settings, environment);
    const sizes =
      account.vlan === undefined
        ? { smallestBlock: 1, largestBlock: account.global ? 4 : 256, reservedPerBlock: 0, attractedBy: ROUTED }
        : { smallestBlock: 8, largestBlock: 128, reservedPerBlock: RESERVED_IN_SUBNET };
    return {
      source: `${account.baseURL}/projects/${account.projectID}`,
      credential: routeOf([account.baseURL], [apiKeySource(settings)], environment),
      offer: { families: [4], ...sizes, billed: true, space: new RangeSet() },
      api: new EquinixMetalApi(account, () => readApiKey(settings, environment)),
    };
  },
};
