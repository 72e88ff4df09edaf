// Writes every generated file: `npm run schema`.
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { chartFiles } from './chart-files.ts';
import { schemaFiles } from './config-schema.ts';
import { referencePages } from './reference-pages.ts';

for (const [path, text] of Object.entries({ ...(await schemaFiles()), ...(await referencePages()), ...chartFiles() })) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
}
