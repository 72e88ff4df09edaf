import { defineConfig } from 'vitest/config';

// The file's ending keeps it out of plain `npm test`: it takes minutes.
export default defineConfig({ test: { include: ['test/simulation/*.slow.ts'] } });
