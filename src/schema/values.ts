// Values as people type them: stray blanks, any letter case, quoted numbers. Each message says what to write instead.
import parseDuration from 'parse-duration';
import * as z from 'zod';
import { familyOf, parseAddress } from '../addresses/address.ts';
import { formatRange, formatSpan, parseCidr, parseRange, type Range } from '../addresses/range.ts';
import { quote } from '../core/quote.ts';

function tidied<T extends z.ZodType>(tidy: (typed: string) => unknown, schema: T): z.ZodType<z.output<T>> {
  return z.preprocess((value) => (typeof value === 'string' ? tidy(value.trim()) : value), schema);
}

/** A mapping whose unknown keys are errors. A key with nothing after it counts as left out. */
export function section<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const known = Object.keys(shape);
  const withoutBlanks = (value: unknown): unknown =>
    isMapping(value)
      ? Object.fromEntries(Object.entries(value).filter(([key, item]) => item !== null || !known.includes(key)))
      : value;
  return z.preprocess(
    withoutBlanks,
    z.strictObject(shape, {
      error: (issue) =>
        issue.code === 'unrecognized_keys'
          ? issue.keys.map((key) => unknownName('key', key, known)).join('\n')
          : 'must be a mapping of keys to values',
    }),
  );
}

export function isMapping(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

export function unknownName(what: string, typed: string, known: readonly string[]): string {
  const letters = (name: string): string => name.toLowerCase().replace(/[^a-z0-9]/g, '');
  const meant = known.find((name) => letters(name) === letters(typed));
  const fix = meant === undefined ? `use one of: ${known.join(', ')}` : `write it as "${meant}"`;
  return `unknown ${what} ${quote(typed)}: ${known.length === 0 ? 'none is defined' : fix}`;
}

export const text = z.preprocess(
  (value) => (typeof value === 'number' ? String(value) : value),
  z.string('must be text').trim().min(1, 'must not be empty'),
);

export function choice<const Option extends string>(...options: [Option, ...Option[]]): z.ZodType<Option> {
  return tidied((typed) => typed.toLowerCase(), z.enum(options, `must be one of: ${options.join(', ')}`));
}

export const flag = tidied(
  (typed) => (/^(true|yes|on)$/i.test(typed) ? true : /^(false|no|off)$/i.test(typed) ? false : typed),
  z.boolean('must be true or false'),
);

export function wholeNumber(least: number, most: number): z.ZodType<number> {
  const message = `must be a whole number from ${least} to ${most}`;
  return tidied(
    (typed) => (/^\+?\d+(\.0*)?$/.test(typed) ? Number(typed) : typed),
    z.int(message).min(least, message).max(most, message),
  );
}

export const price = tidied(
  (typed) => (/^\d*\.?\d+$/.test(typed) ? Number(typed) : typed),
  z.number('must be a number such as 3.60').min(0, 'must not be negative'),
);

/** Text that `parse` turns into a value; `expected` completes the sentence "... is not". */
export function parsed<T>(
  parse: (typed: string) => T | undefined,
  expected: string | ((typed: string) => string),
): z.ZodType<T> {
  return text.transform((typed, context) => {
    const value = parse(typed);
    if (value === undefined)
      context.addIssue(`${quote(typed)} is not ${typeof expected === 'string' ? expected : expected(typed)}`);
    return value as T;
  });
}

/** Milliseconds. A number needs its unit, since a bare 90 could be seconds or minutes. */
export function readDuration(typed: string): number | undefined {
  const hasUnits = /^(0|(\d+(\.\d+)? ?(ms|s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?)+)$/i;
  return hasUnits.test(typed) ? (parseDuration(typed.toLowerCase()) ?? undefined) : undefined;
}

export const duration = parsed(readDuration, 'a duration with a unit, such as 90s, 2m or 1h30m');
export const address = parsed(parseAddress, 'an IP address, such as 192.0.2.10');
export const anyRange = parsed(
  parseRange,
  (typed) => `a CIDR, a first-last range or an address${whyNoRange(typed) ?? ', such as 192.0.2.0/28'}`,
);

/** Load balancers read 192.0.2.240/24 as the whole /24, router and all, though its author may mean "from .240 on". */
export const range = text
  .superRefine((typed, context) => {
    const [whole, host] = [parseCidr(typed), parseAddress(typed.replace(/\/.*/, ''))];
    if (!whole || host === undefined || host === whole.first) return;
    // The last address of an IPv4 subnet is its broadcast address.
    const last = familyOf(host) === 4 && host < whole.last ? whole.last - 1n : whole.last;
    context.addIssue(
      `${typed} has two readings: write ${formatRange(whole)} for all of that subnet, or a range such as ${formatSpan({ first: host, last })}`,
    );
  })
  .pipe(anyRange as z.ZodType<Range, string>);

function whyNoRange(typed: string): string | undefined {
  if (/(?!-)[\p{Pd}\u2212]/u.test(typed)) return ': it has a typographic dash, so replace that with "-"';
  if (/[,;]/.test(typed)) return ': write each as an item of its own in a list';
  const [first = '', last = '', ...rest] = typed.split('-').map((end) => end.trim());
  if (rest.length > 0 || parseAddress(first) === undefined) return undefined;
  if (parseRange(`${last}-${first}`)) return `: it runs backwards, so write ${last}-${first}`;
  if (parseAddress(last) !== undefined) return ': one end is IPv4 and the other IPv6';
  return /^[\da-f]+$/i.test(last) ? ': write its last address in full' : undefined;
}

// The message does not quote the value, which may hold a password.
export const httpUrl = text
  .refine((typed) => /^https?:\/\/[^@?#\s]+$/i.test(typed) && URL.canParse(typed), {
    error: 'must be an http or https URL with no password or query, such as https://netbox.example.com',
    abort: true,
  })
  .transform((typed) => new URL(typed).href.replace(/\/+$/, ''));

/** A list; one item may stand alone. */
export function listOf<T extends z.ZodType>(item: T): z.ZodType<z.output<T>[]> {
  return z.preprocess(
    (value) => (typeof value === 'string' ? [value] : value),
    z.array(item, 'must be a list').max(1000, 'must have at most 1000 items'),
  );
}

export const objectName = text.refine(
  (name) => name.length <= 253 && /^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$/.test(name),
  'must be a Kubernetes name: lower-case letters, digits, "-" and "."',
);
