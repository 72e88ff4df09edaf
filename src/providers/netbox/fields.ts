// The settings that a site's own rules call for on each new record.
import * as z from 'zod';
import { choice, flag, section, text } from '../../schema/values.ts';

const customFields = z
  .record(z.string(), z.unknown(), 'must map the names of custom fields to their values')
  .optional();

const SCOPE_TYPES = ['region', 'site-group', 'site', 'location'] as const;

export const SITE_FIELDS = {
  role: text.optional().describe('Slug or name of the role to put on new prefixes'),
  scope: section({
    type: choice(...SCOPE_TYPES).describe('What kind of place it is'),
    name: text.describe('Its slug or name'),
  })
    .optional()
    .describe('The scope to put on new prefixes'),
  customFields: customFields.describe('Custom fields to put on new prefixes, as the REST API takes them'),
  statuses: section({
    reserved: text.default('reserved').describe('Of a new prefix, until it has been checked'),
    active: text.default('active').describe('Of a prefix in use'),
    deprecated: text.default('deprecated').describe('Of a prefix that failed the check, until it is deleted'),
  })
    .refine(
      ({ reserved, deprecated }) => reserved !== deprecated,
      'must have two different values for reserved and deprecated',
    )
    .prefault({})
    .describe("The site's own values, in place of NetBox's statuses"),
  hideAddresses: flag
    .optional()
    .describe('Whether an IP range over each block hides it from "first available IP"; default true'),
  hidingRange: section({
    status: text.optional().describe("NetBox's default if left out"),
    customFields: customFields.describe('As the REST API takes them'),
  })
    .optional()
    .describe('Fields to put on those IP ranges'),
};

export type SiteFields = z.output<z.ZodObject<typeof SITE_FIELDS>>;
