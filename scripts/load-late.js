// The one way in which anything is loaded late. The source has only plain imports. In the bundle each imported name
// evaluates its module on first use, so that a run pays only for what it does.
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
      const { code } = await transform(readFileSync(path, 'utf8'), {
        loader: 'ts',
        define: { 'import.meta.dirname': '__dirname' },
      });
      return { contents: await withLateImports(path, code), loader: 'js' };
    });
  },
};

async function withLateImports(path, code) {
  if (/\$import\d/.test(code)) throw new Error(`${path}: the build keeps names such as $import0 for itself`);
  const { statements } = ts.createSourceFile(path, code, ts.ScriptTarget.Latest, false, ts.ScriptKind.JS);
  const late = statements.filter((statement) => bindingsOf(statement).length > 0);
  const imports = late.filter(ts.isImportDeclaration).flatMap(bindingsOf);
  // As CommonJS, a module stays inside one function. esbuild would lift an ES module's functions out, for every start to make.
  const exports = [
    ...late.filter(ts.isExportDeclaration).flatMap(bindingsOf),
    ...statements.flatMap(ownExportsOf),
  ];
  const rest = statements
    .filter((statement) => !late.includes(statement) && !ts.isExportDeclaration(statement))
    .map(({ pos, end, modifiers }) => code.slice(modifiers?.find(isExportWord)?.end ?? pos, end));
  // esbuild knows which uses of a name are the import's, and which a local variable's.
  const define = Object.fromEntries(imports.map(({ name }, index) => [name, `$import${index}`]));
  const { code: marked } = await transform(rest.join('\n'), { define });
  const getter = ({ name, load }) => `get ${JSON.stringify(name)}() { return ${load}; }`;
  // A variable for each, as a getter would slow a proxy's hot path by a fifth.
  return [
    ...imports.map((_, index) => `var $import${index};`),
    `function $late(index) { switch (index) { ${imports.map(({ load }, index) => `case ${index}: return $import${index} = ${load};`).join(' ')} } }`,
    `module.exports = { ${exports.map(getter).join(', ')} };`,
    marked.replace(/\$import(\d+)\b/g, (variable, index) => `(${variable} ?? $late(${index}))`),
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

/** The same for the names that a statement declares and exports. */
function ownExportsOf({ modifiers, name, declarationList, exportClause, moduleSpecifier }) {
  if (exportClause && !moduleSpecifier)
    return exportClause.elements.map(({ name, propertyName = name }) => ({
      name: name.text,
      load: propertyName.text,
    }));
  if (!modifiers?.some(isExportWord)) return [];
  return (declarationList?.declarations ?? [{ name }]).map(({ name: { text } }) => ({
    name: text,
    load: text,
  }));
}

function isExportWord({ kind }) {
  return kind === ts.SyntaxKind.ExportKeyword;
}
