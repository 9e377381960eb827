// The one way in which anything is loaded late. The source has only plain imports. In the bundle each imported name
// is a getter that evaluates its module on first use, so that a run pays only for what it does.
import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { transform } from 'esbuild';
import ts from 'typescript';

/** Every run needs it, and left as an import, most of it stays out of the bundle. */
const EAGER = /^zod\b/;

export const loadLate = {
  name: 'load-late',
  setup(build) {
    // Resolved here, a file is no longer an ES module by decree of package.json, and may export getters.
    build.onResolve({ filter: /\.ts$|^gremlins-chaos$/ }, ({ path, resolveDir }) => ({
      path: path === 'gremlins-chaos' ? resolve('src/index.ts') : resolve(resolveDir, path),
    }));
    build.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
      const { code } = await transform(readFileSync(path, 'utf8'), { loader: 'ts' });
      return { contents: await withLateImports(path, code), loader: 'js' };
    });
  },
};

async function withLateImports(path, code) {
  const { statements } = ts.createSourceFile(path, code, ts.ScriptTarget.Latest, false, ts.ScriptKind.JS);
  const late = statements.filter((statement) => bindingsOf(statement).length > 0);
  const imports = late.filter(ts.isImportDeclaration).flatMap(bindingsOf);
  const exports = late.filter(ts.isExportDeclaration).flatMap(bindingsOf);
  const rest = statements
    .filter((statement) => !late.includes(statement))
    .map(({ pos, end }) => code.slice(pos, end));
  // esbuild knows which uses of a name are the import's, and which a local variable's.
  const define = Object.fromEntries(imports.map(({ name }) => [name, `$late.${name}`]));
  return [
    imports.length > 0 ? `const $late = ${getters(imports, '$import')};` : '',
    exports.length > 0 ? `module.exports = ${getters(exports, '$export')};` : '',
    `var ${['$import', '$export'].flatMap((prefix, kind) => [imports, exports][kind].map((_, index) => prefix + index)).join() || '$none'};`,
    (await transform(rest.join(''), { define })).code,
  ].join('\n');
}

/** The names that a statement takes from another module, each with the expression that loads it. */
function bindingsOf({ moduleSpecifier, importClause, exportClause }) {
  if (!moduleSpecifier || EAGER.test(moduleSpecifier.text)) return [];
  const whole = `require(${JSON.stringify(moduleSpecifier.text)})`;
  const clause = exportClause ?? importClause?.namedBindings;
  // A default import is only ever of CommonJS or JSON, and so is the whole module, as a namespace is.
  const wholes = [importClause?.name, clause?.name]
    .filter(Boolean)
    .map(({ text }) => ({ name: text, load: whole }));
  const members = (clause?.elements ?? []).map(({ name, propertyName = name }) => ({
    name: name.text,
    load: `${whole}.${propertyName.text}`,
  }));
  return [...wholes, ...members];
}

function getters(bindings, prefix) {
  const each = bindings.map(
    ({ name, load }, index) => `get ${JSON.stringify(name)}() { return ${prefix}${index} ??= ${load}; }`,
  );
  return `{ ${each.join(', ')} }`;
}
