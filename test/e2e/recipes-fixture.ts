// Reads the recipes from the manual, and follows them on a cluster.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterEach, beforeEach, expect } from 'vitest';
import { parse } from 'yaml';
import type { Json } from '../support/api.ts';
import type { Poolsync } from '../support/poolsync.ts';
import { eventually } from '../support/wait.ts';
import { useCommands } from './commands-fixture.ts';

const PAGE = readFileSync(new URL('../../docs/recipes.md', import.meta.url), 'utf8');

/** The page's examples, changed as its introduction says. */
function forKubeVip(text: string) {
  return text
    .replaceAll('metallb-system', 'kube-system')
    .replaceAll('ipaddresspool lan', 'configmap kubevip')
    .replaceAll('name: lan', 'name: global')
    .replaceAll(/ +(poolsync.io\/advertise=|advertise: )l2/g, '');
}

export function useRecipes(target: 'metallb' | 'kube-vip') {
  const fixture = useCommands({ target });
  const pool = target === 'metallb' ? 'lan' : 'global';
  let running: Poolsync | undefined;
  let moves: string[];
  let services: { stop(): void };

  beforeEach(async () => {
    const { cluster } = fixture;
    [running, moves] = [undefined, []];
    services = await cluster.api.watch('/api/v1/services', (current, previous) => {
      if (!current || !previous || current.metadata.deletionTimestamp) return;
      const [before, after] = [previous, current].map((service) => cluster.addressesIn(service).join());
      if (before && before !== after) moves.push(`${current.metadata.name}: ${before} to ${after}`);
    });
  });
  afterEach(() => {
    services.stop();
    expect(moves).toEqual([]);
  });

  function config({ providers, pools = [{ name: pool, provider: 'office' }] }: Json) {
    return {
      providers: { office: { type: 'static', ranges: ['10.0.0.16/28'] }, metal: fixture.metal.settings, ...providers },
      pools: pools.map((each: Json) => ({ releaseAfter: '100ms', ...each })),
      releaseGrace: '100ms',
    };
  }

  async function stop() {
    await running?.stop();
    running = undefined;
  }

  const object = () => (target === 'metallb' ? fixture.cluster.pool(pool) : fixture.cluster.configMap());

  return {
    fixture,
    pool,
    object,
    stop,

    /** The code blocks under this heading, by language. */
    recipe(heading: string) {
      const section = PAGE.split(/^## /m).find((each) => each.startsWith(`${heading}\n`));
      if (!section) throw new Error(`docs/recipes.md has no section "${heading}"`);
      const text = target === 'metallb' ? section : forKubeVip(section);
      const blocks = (language: string) =>
        [...text.matchAll(new RegExp(`\`\`\`${language}\\n([^\`]+)\`\`\``, 'g'))].map(([, body]) => body!);
      return { settings: blocks('yaml').map((body) => parse(body))[0], commands: blocks('sh') };
    },

    async kubectl(command: string) {
      const { kubectl, kubeconfig, dir } = fixture.cluster;
      const [program, ...args] = command.trim().split(/\s+/);
      expect(program).toBe('kubectl');
      await promisify(execFile)(kubectl, args, { env: { KUBECONFIG: kubeconfig, HOME: dir } });
    },

    /** A reload starts the controller afresh too, but only at its next look at the file. */
    async run(settings: Json = {}) {
      await stop();
      running = await fixture.start(config(settings));
    },

    json: (args: string[], settings: Json = {}) => fixture.json(args, config(settings)),

    async serve(name: string) {
      await fixture.cluster.createService(name);
      return (await fixture.cluster.waitForAddresses(name)).join();
    },

    /** The pool's entries, with a single address written as just that. */
    expectEntries: (expected: string[]) =>
      eventually(async () => {
        const found = await object();
        const entries: string[] = found?.spec?.addresses ?? found?.data?.[`range-${pool}`]?.split(',') ?? [];
        expect(entries.map((entry) => entry.replace(/\/32$/, '').replace(/^(.+)-\1$/, '$1'))).toEqual(expected);
      }),
  };
}
