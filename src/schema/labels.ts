// Kubernetes labels, checked by the API server's rules.
import * as z from 'zod';

const LABEL_NAME = '[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?';
export const labelKey = z.string().regex(new RegExp(`^([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?${LABEL_NAME}$`));
export const labelValue = z.preprocess(
  (value) => (typeof value === 'number' || typeof value === 'boolean' ? String(value) : value),
  z
    .string('must be text')
    .trim()
    .regex(new RegExp(`^(${LABEL_NAME})?$`), 'must be a label value: at most 63 letters, digits, "-", "_" and "."'),
);
export const labelMap = z.record(labelKey, labelValue, 'must map valid label names to values');
