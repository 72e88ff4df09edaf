// Settings passed through to MetalLB. They are checked here because one invalid object freezes all of its pools.
import * as z from 'zod';
import { MANAGED_BY } from '../../kube/cluster.ts';
import { listOf, parsed, section, text, wholeNumber } from '../../schema/values.ts';

const LABEL_NAME = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
const labelKey = z.string().regex(new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${LABEL_NAME}$`));
const labelValue = z.preprocess(
  (value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value),
  z
    .string('must be text')
    .trim()
    .regex(new RegExp(`^(${LABEL_NAME})?$`), 'must be a label value: at most 63 letters, digits, "-", "_" and "."'),
);
export const labelMap = z.record(labelKey, labelValue, 'must map valid label names to values');

export const labels = labelMap.refine((map) => !(MANAGED_BY in map), `must not set ${MANAGED_BY}: poolsync does`);

const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

const selector = section({
  matchLabels: labelMap.optional(),
  matchExpressions: listOf(
    section({
      key: parsed((key) => labelKey.safeParse(key).data, 'a label name'),
      operator: parsed(
        (typed) => OPERATORS.find((operator) => operator.toLowerCase() === typed.toLowerCase()),
        `one of ${OPERATORS.join(', ')}`,
      ),
      values: listOf(labelValue).optional(),
    }).refine(
      ({ operator, values = [] }) => operator.endsWith('In') === values.length > 0,
      'In and NotIn need values; Exists and DoesNotExist take none',
    ),
  ).optional(),
});

function distinct<T extends z.ZodType>(item: T): z.ZodOptional<z.ZodType<z.output<T>[]>> {
  return listOf(item)
    .refine((items) => new Set(items.map((each) => JSON.stringify(each))).size === items.length, 'lists an item twice')
    .optional();
}

export const serviceAllocation = section({
  priority: wholeNumber(0, 2 ** 31 - 1).optional(),
  namespaces: distinct(text),
  namespaceSelectors: distinct(selector),
  serviceSelectors: distinct(selector),
});

export const advertisement = section({
  nodeSelectors: distinct(selector),
  serviceSelectors: distinct(selector),
  interfaces: distinct(text),
  preferredNodeSelectors: distinct(section({ weight: wholeNumber(1, 100), preference: selector })),
  peers: distinct(text),
  communities: distinct(text),
  localPref: wholeNumber(0, 2 ** 32 - 1).optional(),
  aggregationLength: wholeNumber(1, 32).optional(),
  aggregationLengthV6: wholeNumber(1, 128).optional(),
});
