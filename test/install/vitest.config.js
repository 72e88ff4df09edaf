import { defineConfig } from 'vitest/config';
import main from '../../vitest.config.js';

// The files end in .check.ts, which keeps them out of plain `npm test`: they need more tools, and npm's registry.
export default defineConfig({
  test: { ...main.test, include: ['test/install/*.check.ts'], testTimeout: 300_000, fileParallelism: false },
});
