// Keeps the manual current and connected.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { referencePages } from '../scripts/reference-pages.ts';

const ROOT = join(import.meta.dirname, '..');
const read = (path: string) => readFileSync(resolve(ROOT, path), 'utf8');
const MANUAL = readdirSync(join(ROOT, 'docs'), { recursive: true, encoding: 'utf8' }).filter((name) =>
  name.endsWith('.md'),
);

const anchorsOf = (page: string) =>
  [...read(page).matchAll(/^#+ (.+)/gm)].map(([, heading]) =>
    heading!
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

test('the lists of keys, reasons, metrics and rights are current: if not, `npm run schema`', async () => {
  for (const [path, text] of Object.entries(await referencePages())) {
    expect(read(path), path).toBe(text);
    expect(text, 'an entry lacks its description').not.toContain(': undefined');
  }
});

test('the index has every page', () => {
  expect(MANUAL.filter((page) => page !== 'README.md' && !read('docs/README.md').includes(`(${page})`))).toEqual([]);
});

test('every link within the project leads to a file, and to its heading', () => {
  const others = ['README.md', 'SECURITY.md', 'CHANGELOG.md', 'examples/README.md', 'test/README.md'];
  const broken = [...others, ...MANUAL.map((page) => join('docs', page))].flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)]
      .filter(([, file, anchor]) => {
        const path = file ? join(dirname(page), file) : page;
        return !existsSync(join(ROOT, path)) || (anchor && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
