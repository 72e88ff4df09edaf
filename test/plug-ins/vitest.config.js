import { defineConfig } from 'vitest/config';
import main from '../../vitest.config.js';

// The files end in .check.ts, which keeps them out of plain `npm test`: they need Python, Debian's Kea and a network namespace.
export default defineConfig({
  test: { ...main.test, include: ['test/plug-ins/*.check.ts'], fileParallelism: false },
});
