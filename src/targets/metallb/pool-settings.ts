// The pool settings that only MetalLB has. poolsync checks them before it passes them on, because one invalid object
// makes MetalLB ignore changes to all of its pools.
import type * as z from 'zod';
import { MANAGED_BY } from '../../kube/cluster.ts';
import { labelMap, labelSelector } from '../../schema/labels.ts';
import { choice, flag, listOf, section, text, wholeNumber } from '../../schema/values.ts';
import type { PoolPolicy } from '../contract.ts';
import { annotationMap } from './pool-annotations.ts';

const labels = labelMap.refine((map) => !(MANAGED_BY in map), `must not set ${MANAGED_BY}: poolsync does`);

function distinct<T extends z.ZodType>(item: T): z.ZodOptional<z.ZodType<z.output<T>[]>> {
  return listOf(item)
    .refine((items) => new Set(items.map((each) => JSON.stringify(each))).size === items.length, 'lists an item twice')
    .optional();
}

const serviceAllocation = section({
  priority: wholeNumber(0, 2 ** 31 - 1).optional(),
  namespaces: distinct(text),
  namespaceSelectors: distinct(labelSelector),
  serviceSelectors: distinct(labelSelector),
});

const advertisement = section({
  nodeSelectors: distinct(labelSelector),
  serviceSelectors: distinct(labelSelector),
  interfaces: distinct(text),
  preferredNodeSelectors: distinct(section({ weight: wholeNumber(1, 100), preference: labelSelector })),
  peers: distinct(text),
  communities: distinct(text),
  localPref: wholeNumber(0, 2 ** 32 - 1).optional(),
  aggregationLength: wholeNumber(1, 32).optional(),
  aggregationLengthV6: wholeNumber(1, 128).optional(),
});

export const POOL_KEYS = {
  annotatable: {
    advertise: choice('l2', 'bgp', 'none')
      .optional()
      .describe('l2, bgp or none (MetalLB); default l2, or none for an annotated pool'),
    advertisement: advertisement.optional().describe('Passed to that advertisement'),
  },
  configOnly: {
    labels: labels.optional().describe('Passed to the IPAddressPool'),
    annotations: annotationMap.optional().describe('Passed to the IPAddressPool'),
    autoAssign: flag.optional().describe('Passed to the IPAddressPool'),
    avoidBuggyIPs: flag.optional().describe('Passed to the IPAddressPool'),
    serviceAllocation: serviceAllocation.optional().describe('Passed to the IPAddressPool'),
  },
};

export type PoolKeys = z.output<z.ZodObject<typeof POOL_KEYS.annotatable & typeof POOL_KEYS.configOnly>>;

/** Every key is optional, so any pool can be read as one of these. */
export interface MetalLbPolicy extends PoolPolicy, PoolKeys {}
