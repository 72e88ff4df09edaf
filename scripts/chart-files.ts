// Helm reads nothing outside a chart, so the chart carries copies of what it shares with kustomize.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { TARGET_TYPES } from '../src/targets/registry.ts';

const SOURCES = [
  ...['base', ...TARGET_TYPES.map(({ type }) => type)].map((folder) => `${folder}/rbac.yaml`),
  'network-policy.yaml',
  'monitoring/alerts.yaml',
  'monitoring/dashboard.json',
];

const pathTo = (file: string) => fileURLToPath(new URL(`../manifests/${file}`, import.meta.url));

/** The text of each copy, by path. */
export function chartFiles(): Record<string, string> {
  return Object.fromEntries(
    SOURCES.map((source) => {
      const notice = source.endsWith('.yaml') ? `# Copied from manifests/${source} by \`npm run schema\`.\n` : '';
      return [pathTo(`helm/poolsync/generated/${source}`), notice + readFileSync(pathTo(source), 'utf8')];
    }),
  );
}
