import { build } from 'esbuild';
import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';

const outdir = process.argv[2] ?? 'dist';
if (outdir === 'dist') rmSync(outdir, { recursive: true, force: true });

// poolsync takes only KubeConfig from the Kubernetes client. These two, which KubeConfig imports for the sake of the
// generated API classes, would cost about 8 MB of memory.
const withoutGeneratedApi = {
  name: 'without-generated-api',
  setup(bundler) {
    bundler.onResolve({ filter: /^(node-fetch|\.\/gen\/index\.js)$/ }, ({ path, importer }) =>
      /client-node.dist.config\.js$/.test(importer) ? { path, namespace: 'unused' } : undefined,
    );
    bundler.onLoad({ filter: /./, namespace: 'unused' }, () => ({
      contents: 'export let Headers, createConfiguration, ServerConfiguration;',
    }));
  },
};

// Node's own fetch costs megabytes of memory, and only an OIDC login uses it. Two things would load it at start: an ES import
// of node:http, which reads every export, and the adapter that axios has for fetch.
const withoutFetch = {
  name: 'without-fetch',
  setup(bundler) {
    bundler.onResolve({ filter: /^(node:)?http$/ }, () => ({ path: 'http', namespace: 'builtin' }));
    bundler.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `module.exports = process.getBuiltinModule('node:${path}');`,
    }));
    bundler.onLoad({ filter: /axios.lib.adapters.fetch\.js$/ }, () => ({
      contents: 'export const getFetch = () => false;',
    }));
    // Only uploads of files look up a media type.
    bundler.onLoad({ filter: /mime-db.index\.js$/ }, () => ({ contents: 'module.exports = {};' }));
  },
};

const { metafile } = await build({
  entryPoints: { poolsync: 'src/cli/main.ts' },
  outdir,
  bundle: true,
  plugins: [withoutGeneratedApi, withoutFetch],
  // One copy, so that our settings reach the one that cron uses.
  alias: { luxon: createRequire(import.meta.url).resolve('luxon') },
  // A chunk per command, so that `--help` does not load the Kubernetes client.
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  // V8 keeps a script's text in memory. Names stay, for readable stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  banner: {
    js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
  metafile: true,
  logLevel: 'warning',
});

// Makes Node read the chunks as ES modules wherever the folder is copied.
writeFileSync(join(outdir, 'package.json'), '{ "type": "module" }\n');

// A bundle hides its libraries from scanners, so it carries their list in CycloneDX. `npm sbom --omit=dev` would leave
// out those that a development tool uses too.
const folders = new Set(
  Object.keys(metafile.inputs).map((file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0]),
);
const components = [...folders].filter(Boolean).map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const purl = `pkg:npm/${name.replace('@', '%40')}@${version}`;
  return {
    type: 'library',
    name,
    version,
    purl,
    licenses: typeof license === 'string' ? [{ expression: license }] : [],
  };
});
writeFileSync(
  join(outdir, 'libraries.cdx.json'),
  JSON.stringify({ bomFormat: 'CycloneDX', specVersion: '1.5', components }),
);
