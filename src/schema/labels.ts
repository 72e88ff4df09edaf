// Kubernetes labels, checked by the API server's rules.
import * as z from 'zod';
import { listOf, parsed, section } from './values.ts';

const LABEL_NAME = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
export const labelKey = z.string().regex(new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${LABEL_NAME}$`));
const labelValue = z.preprocess(
  (value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value),
  z
    .string('must be text')
    .trim()
    .regex(new RegExp(`^(${LABEL_NAME})?$`), 'must be a label value: at most 63 letters, digits, "-", "_" and "."'),
);
export const labelMap = z.record(labelKey, labelValue, 'must map valid label names to values');

const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'];

export const labelSelector = section({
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
