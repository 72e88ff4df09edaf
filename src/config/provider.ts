// The settings that every provider has, whatever its type.
import { isMapping, section, wholeNumber } from '../schema/values.ts';

export const commonProviderSection = section({
  maxAddresses: wholeNumber(0, 2 ** 32)
    .optional()
    .describe('Cap on what all its pools together order, per family; no annotation raises it'),
});

/** A misspelling such as max-addresses goes with the common keys, whose section can then name the right spelling. */
export function splitProviderSection(given: unknown): { common: unknown; own: unknown } {
  if (!isMapping(given)) return { common: {}, own: given };
  const part = (isCommon: boolean): unknown =>
    Object.fromEntries(Object.entries(given).filter(([key]) => /^max[-_ ]?addresses$/i.test(key) === isCommon));
  return { common: part(true), own: part(false) };
}
