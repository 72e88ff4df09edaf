// Keeps src/ free of import cycles, type imports included. `npm run lint` runs it.

/** The top folders of src/, lowest first. A folder may import only those before it. */
const LAYERS = [
  'addresses',
  'core',
  'schema',
  'kube',
  'providers',
  'ledger',
  'targets',
  'config',
  'plan',
  'report',
  'controller',
  'commands',
  'cli',
];

const inFolders = (folders) => `^src/(${folders.join('|')})/`;

export default {
  forbidden: [
    { name: 'no-import-cycle', severity: 'error', from: {}, to: { circular: true } },
    ...LAYERS.map((layer, index) => ({
      name: `${layer}-imports-only-lower-layers`,
      severity: 'error',
      from: { path: inFolders([layer]) },
      to: { pathNot: inFolders(LAYERS.slice(0, index + 1)) },
    })),
    { name: 'folder-missing-from-layers', severity: 'error', from: { pathNot: inFolders(LAYERS) }, to: {} },
  ],
  options: { includeOnly: '^src/', tsPreCompilationDeps: true },
};
