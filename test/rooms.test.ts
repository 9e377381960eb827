import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import t from 'tap';
import { ROOT } from './helpers/lab.ts';

function lint(t, src) {
  const folder = t.testdir({ src, faults: {}, profiles: {} });
  const { status, stderr } = spawnSync(process.execPath, [join(ROOT, 'scripts/check-rooms.js'), folder]);
  return { status, problems: `${stderr}`.split('\n').filter(Boolean) };
}

await t.test('an import from an earlier room passes', async (t) => {
  t.same(lint(t, { cli: { 'a.ts': "import { b } from '../core/b.ts';" } }), { status: 0, problems: [] });
});

await t.test(
  'every form of import from a later room fails, and so do a stray file and a crowded folder',
  async (t) => {
    const forms = [
      "import { b } from '../cli/b.ts';",
      "import type { B } from '../cli/b.ts';",
      "export * from '../cli/b.ts';",
      "export const b = () => import('../cli/b.ts');",
      "export type B = import('../cli/b.ts').B;",
      "import { faults } from 'gremlins-chaos';",
    ];
    const files = (texts) => Object.fromEntries(texts.map((text, index) => [`${index}.ts`, text]));
    const { status, problems } = lint(t, {
      core: files(forms),
      host: files(Array(16).fill('')),
      'stray.ts': '',
    });
    t.equal(status, 1);
    t.equal(problems.filter((line) => line.includes('src/core/ may not import')).length, forms.length);
    t.match(problems.join('\n'), /src.stray.ts: it is in no room.*src.host: 16 source files/s);
  },
);
