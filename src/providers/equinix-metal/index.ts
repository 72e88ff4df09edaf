import { RangeSet } from '../../addresses/range-set.ts';
import type { ProviderType } from '../contract.ts';
import { RESERVED_IN_SUBNET } from '../subnet.ts';
import { EquinixMetalApi } from './api.ts';
import { CPEM_VARIABLES } from './cpem.ts';
import { readApiKey, resolveAccount, type Settings, settingsSchema } from './settings.ts';

export const equinixMetal: ProviderType<Settings> = {
  type: 'equinix-metal',
  settings: settingsSchema,
  impliedBy: CPEM_VARIABLES,
  create: (settings, environment) => {
    const account = resolveAccount(settings, environment);
    const sizes =
      account.vlan === undefined
        ? { smallestBlock: 1, largestBlock: account.global ? 4 : 256, reservedPerBlock: 0 }
        : { smallestBlock: 8, largestBlock: 128, reservedPerBlock: RESERVED_IN_SUBNET };
    return {
      source: `${account.baseURL}/projects/${account.projectID}`,
      pricePerAddress: settings.pricePerAddress,
      offer: { families: [4], ...sizes, billed: true, space: new RangeSet() },
      api: new EquinixMetalApi(account, () => readApiKey(settings, environment)),
    };
  },
};
