import { defineConfig } from 'vitest/config';

// The files end in .traffic.ts, which keeps them out of plain `npm test`.
export default defineConfig({
  test: {
    include: ['test/traffic/**/*.traffic.ts'],
    testTimeout: 240_000,
    hookTimeout: 240_000,
    // All files share the router's namespace and its addresses.
    fileParallelism: false,
  },
});
