// Builds dist/. The libraries that every start needs are bundled, as loading them file by file takes twice
// as long. All others stay dependencies, which are loaded where they are needed.
import { isAscii } from 'node:buffer';
import { hash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';
import { loadLate } from './load-late.js';

const BUNDLED = ['commander', 'execa', 'pure-rand', 'zod'];

process.chdir(join(import.meta.dirname, '..'));
const { dependencies, version } = JSON.parse(readFileSync('package.json', 'utf8'));
const common = {
  bundle: true,
  platform: 'node',
  target: 'node20.19',
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  metafile: true,
  logLevel: 'warning',
};

mkdirSync('dist/profiles', { recursive: true });
for (const name of readdirSync('dist', { recursive: true })) {
  if (/\.(c?js|cache)$/.test(name)) rmSync(join('dist', name));
}

// The command, the library and the profiles are one script, which src/load.ts runs.
const main = await build({
  ...common,
  entryPoints: ['src/bundle.ts'],
  outfile: 'dist/bundle.cjs',
  format: 'cjs',
  // Without its comments it is ASCII, and a quarter smaller.
  minifyWhitespace: true,
  plugins: [loadLate],
  banner: { js: '(function (module, require, __dirname) { "use strict";' },
  footer: { js: '})' },
});
if (!isAscii(readFileSync('dist/bundle.cjs')))
  throw new Error('the bundle must be ASCII: escape the character in its source');
await build({
  ...common,
  entryPoints: ['src/load.ts'],
  outfile: 'dist/load.cjs',
  define: {
    BUNDLE_HASH: JSON.stringify(hash('sha256', version + readFileSync('dist/bundle.cjs')).slice(0, 12)),
  },
});
await writeFacade('src/index.ts', 'dist/index.js', './load.cjs', 'library');
for (const name of readdirSync('profiles').map((file) => basename(file, '.ts'))) {
  await writeFacade(`profiles/${name}.ts`, `dist/profiles/${name}.js`, '../load.cjs', `profiles['${name}']`);
}

// These run in other processes, which load none of the above.
const apart = await build({
  ...common,
  entryPoints: {
    grpc: 'src/proxy/grpc/index.ts',
    'demo-store': 'src/system-test/demo/store.ts',
  },
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  splitting: true,
  format: 'esm',
  // Bundled CommonJS libraries call `require`.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
});
// As CommonJS, since each of its two threads would otherwise start the loader of ES modules.
const relay = await build({
  ...common,
  entryPoints: ['src/host/network/shaping/relay-main.ts'],
  outfile: 'dist/relay.cjs',
});
writeLicences([main, apart, relay].flatMap(({ metafile }) => Object.keys(metafile.inputs)));

/** An ES module with the exports of `source`, taken from the bundle. */
async function writeFacade(source, file, loader, part) {
  const { metafile } = await build({
    ...common,
    entryPoints: [source],
    format: 'esm',
    packages: 'external',
    write: false,
  });
  const names = Object.values(metafile.outputs)[0].exports.join(', ');
  writeFileSync(
    file,
    `import { bundle } from '${loader}';\n\nexport const { ${names} } = bundle().${part};\n`,
  );
}

function writeLicences(inputs) {
  const libraries = new Set(
    inputs.flatMap((file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []),
  );
  const notices = [...libraries].sort().map((folder) => {
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    return `## ${folder.replace(/^.*node_modules\//, '')}\n\n${readFileSync(join(folder, licence), 'utf8')}`;
  });
  writeFileSync('dist/THIRD-PARTY-LICENSES.md', `# Bundled libraries\n\n${notices.join('\n')}`);
}
