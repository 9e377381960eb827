// Bundles the package into dist/. The libraries that every start needs are bundled, as loading them file
// by file takes twice as long. All others stay dependencies, which are imported where they are needed.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { build } from 'esbuild';

const BUNDLED = ['commander', 'execa', 'pure-rand', 'zod'];

process.chdir(join(import.meta.dirname, '..'));
const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));
const profiles = readdirSync('profiles').map((file) => [
  `profiles/${basename(file, '.ts')}`,
  `profiles/${file}`,
]);

for (const part of ['chunks', 'profiles']) rmSync(`dist/${part}`, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: {
    cli: 'src/cli/main.ts',
    index: 'src/index.ts',
    grpc: 'src/grpc/index.ts',
    'demo-store': 'src/demo/store.ts',
    ...Object.fromEntries(profiles),
  },
  outdir: 'dist',
  chunkNames: 'chunks/[name]-[hash]',
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  // The bundled CommonJS libraries call `require`.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  metafile: true,
  logLevel: 'warning',
});

const libraries = new Set(
  Object.keys(metafile.inputs).flatMap((file) => file.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []),
);
const notices = [...libraries].sort().map((folder) => {
  const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
  return `## ${folder.replace(/^.*node_modules\//, '')}\n\n${readFileSync(join(folder, licence), 'utf8')}`;
});
writeFileSync('dist/THIRD-PARTY-LICENSES.md', `# Bundled libraries\n\n${notices.join('\n')}`);
