import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    testTimeout: 60_000,
    hookTimeout: 120_000,
    // A worker goes on from file to file with its control plane and the modules that it has loaded.
    isolate: false,
    maxWorkers: 2,
    // The servers outnumber the cores, so more threads in each would only spend CPU on looking for work.
    env: { GOMAXPROCS: '1' },
  },
});
