// Lists of addresses as long as a Service can carry.
const hex = (value: number) => (value % 65_521).toString(16);

/** Of 2001:db8::/64, no two of them neighbours. 13,000 nearly fill the 256 KiB that annotations may have. */
export const scattered = (count = 13_000, seed = 0) =>
  Array.from({ length: count }, (_, n) => `2001:db8::${hex(n * 7919 + 1)}:${hex(seed + 1)}`);

/** `prefix` is such as "10.0.0". */
export const wholeSlash24 = (prefix: string) => Array.from({ length: 256 }, (_, n) => `${prefix}.${n}`);
