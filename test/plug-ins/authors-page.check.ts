import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { RULES } from '../../src/providers/webhook/check/rules.ts';
import { runPoolsync } from '../support/poolsync.ts';
import { startScript } from './python.ts';

const PAGE = readFileSync(new URL('../../docs/writing-a-plug-in.md', import.meta.url), 'utf8');

test("the plug-in on the author's page passes the check", async () => {
  const { url } = await startScript(/```python\n([^]*?)```/.exec(PAGE)![1]!);
  const { code, stdout } = await runPoolsync(['provider', 'check', url, '--yes']);
  expect(code, stdout).toBe(0);
});

test('the page names every rule', () => {
  expect(RULES.map(({ name }) => name).filter((name) => !PAGE.includes(`\`${name}\``))).toEqual([]);
});
