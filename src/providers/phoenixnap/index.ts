import { RangeSet } from '../../addresses/range-set.ts';
import type { ProviderType } from '../contract.ts';
import { routeOf } from '../credentials.ts';
import { RESERVED_IN_SUBNET } from '../subnet.ts';
import { PhoenixNapApi } from './api.ts';
import { clientSources, type Settings, settingsSchema } from './settings.ts';

export const phoenixNap: ProviderType<Settings> = {
  type: 'phoenixnap',
  settings: settingsSchema,
  create: (settings, environment) => ({
    source: settings.baseURL,
    isSourceShared: true,
    credential: routeOf([settings.baseURL, settings.tokenURL], clientSources(settings), environment),
    offer: {
      families: [4],
      smallestBlock: 8,
      largestBlock: 16,
      reservedPerBlock: RESERVED_IN_SUBNET,
      billed: true,
      space: new RangeSet(),
    },
    api: new PhoenixNapApi(settings, environment),
  }),
};
