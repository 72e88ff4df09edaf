import type { ProviderType } from './contract.ts';
import { equinixMetal } from './equinix-metal/index.ts';
import { hetznerCloud } from './hetzner-cloud/index.ts';
import { phoenixNap } from './phoenixnap/index.ts';
import { netbox } from './netbox/index.ts';
import { staticRanges } from './static/index.ts';
import { webhook } from './webhook/index.ts';

export const PROVIDER_TYPES: readonly ProviderType[] = [
  staticRanges,
  equinixMetal,
  phoenixNap,
  hetznerCloud,
  netbox,
  webhook,
];
