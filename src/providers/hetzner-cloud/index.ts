import { RangeSet } from '../../addresses/range-set.ts';
import type { ProviderType } from '../contract.ts';
import { routeOf } from '../credentials.ts';
import { HetznerApi } from './api.ts';
import { HetznerRouter } from './router.ts';
import { Session } from './session.ts';
import { type Settings, settingsSchema, tokenSource } from './settings.ts';

const FOLLOWED = { protocol: 'l2', because: 'a floating IP follows only a layer 2 announcer' } as const;

export const hetznerCloud: ProviderType<Settings> = {
  type: 'hetzner-cloud',
  settings: settingsSchema,
  create(settings, environment) {
    const session = new Session(settings, environment);
    return {
      source: `${settings.baseURL} project ${settings.project}`,
      credential: routeOf([settings.baseURL], [tokenSource(settings)], environment),
      offer: {
        families: [4],
        whyNoOtherFamily:
          'Hetzner Cloud sells IPv6 as a /64 that moves as a whole, so its addresses cannot follow different nodes.',
        smallestBlock: 1,
        largestBlock: 1,
        reservedPerBlock: 0,
        billed: true,
        attractedBy: settings.follow ? FOLLOWED : undefined,
        space: new RangeSet(),
      },
      api: new HetznerApi(settings, session),
      router: settings.follow ? new HetznerRouter(settings, session) : undefined,
    };
  },
};
