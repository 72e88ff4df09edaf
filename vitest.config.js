import { configDefaults, defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    // These need a real NetBox.
    exclude: [...configDefaults.exclude, 'test/netbox/**'],
    globalSetup: 'test/support/global-setup.ts',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // Each end-to-end file runs an API server of its own.
    maxWorkers: 2,
    // The servers outnumber the cores, so more threads in each would only spend CPU on looking for work.
    env: { GOMAXPROCS: '1' },
  },
});
