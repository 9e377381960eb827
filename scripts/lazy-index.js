// An esbuild plugin for files that only list exports. Each export becomes a getter that evaluates its
// module on first use, so that a run pays only for the faults and triggers that it names.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { transform } from 'esbuild';

const GETTER = `const lazy = (name, load) => {
  let value;
  Object.defineProperty(exports, name, { enumerable: true, get: () => (value ??= load()) });
};`;

export function lazyIndex(files) {
  const paths = files.map((file) => resolve(file));
  return {
    name: 'lazy-index',
    setup(build) {
      // Under its own name, esbuild would take the file for an ES module.
      build.onResolve({ filter: /\.ts$|^gremlins-chaos$/ }, ({ path, resolveDir }) => {
        const file = path === 'gremlins-chaos' ? resolve('src/index.ts') : resolve(resolveDir, path);
        return paths.includes(file) ? { path: `${file}.cjs` } : undefined;
      });
      build.onLoad({ filter: /\.ts\.cjs$/ }, async ({ path }) => {
        const { code } = await transform(readFileSync(path.replace(/\.cjs$/, ''), 'utf8'), { loader: 'ts' });
        const statements = code.split(';').map((statement) => statement.replace(/\s+/g, ' ').trim());
        const lines = statements.filter(Boolean).flatMap((statement) => rewrite(statement, path));
        // The getters go first, as a module that is imported for its effect may import this one.
        return { contents: [GETTER, ...lines.sort()].join('\n') };
      });
    },
  };
}

function rewrite(statement, path) {
  const [, effect] = statement.match(/^import (".*")$/) ?? [];
  if (effect) return `require(${effect});`;
  const [, whole, names, from] = statement.match(/^export (?:\* as (\w+)|\{(.*)\}) from (".*")$/) ?? [];
  if (!from) throw new Error(`${path} may hold only named exports of other modules, not: ${statement}`);
  if (whole) return `lazy('${whole}', () => require(${from}));`;
  return [...names.matchAll(/(\w+)(?: as (\w+))?/g)].map(
    ([, name, alias = name]) => `lazy('${alias}', () => require(${from}).${name});`,
  );
}
