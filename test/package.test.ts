// Installs the package as users do. It needs the npm registry, so it runs outside the lab, and only
// what it has installed runs inside.
import { cpSync, mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { ROOT } from './helpers/lab.ts';

const folder = mkdtempSync(join(tmpdir(), 'gremlins-package-'));
t.teardown(() => rmSync(folder, { recursive: true }));
const run = (command, cwd) => execa('env', ['-u', 'NODE_OPTIONS', ...command], { cwd });

const source = join(folder, 'source');
const files = await run(
  ['git', '-c', 'safe.directory=*', 'ls-files', '--cached', '--others', '--exclude-standard'],
  ROOT,
);
for (const file of files.stdout.split('\n')) cpSync(join(ROOT, file), join(source, file));
const git = ['git', '-c', 'user.name=test', '-c', 'user.email=test@example.invalid'];
for (const step of [['init'], ['add', '.'], ['commit', '-m', 'test']]) await run([...git, ...step], source);

const elsewhere = join(folder, 'elsewhere');
mkdirSync(elsewhere);
const MODULE = `import { faults, metafaults, type Target } from 'gremlins-chaos';
const target: Target = { name: 'sleep' };
export const nap = metafaults.sequence(faults.pauseDaemons([target], '10ms'), faults.killDaemons([target], 'SIGKILL', 0));
`;
writeFileSync(join(elsewhere, 'mine.ts'), MODULE);

async function check(t, name, specifier) {
  const project = join(folder, name);
  mkdirSync(project);
  writeFileSync(join(project, 'package.json'), '{ "type": "module" }');
  const install = await run(['npm', 'install', '--prefer-offline', '--no-audit', specifier], project);
  t.notMatch(install.stderr, /EBADENGINE/);
  const command = [join(project, 'node_modules/.bin/gremlins'), '-m', './mine.ts', '-f', 'mine.nap'];
  const { stdout } = await run(
    [join(ROOT, 'scripts/lab'), '0', 'bash', '-c', 'sleep 600 >/dev/null & "$@"', 'bash', ...command],
    elsewhere,
  );
  t.match(stdout, /^faults: 2 run, 0 skipped, 0 failed/);
  return project;
}

await t.test('from npm pack, with its types', async (t) => {
  symlinkSync(join(ROOT, 'node_modules'), join(source, 'node_modules'));
  await run(['npm', 'pack', '--pack-destination', folder], source);
  const project = await check(
    t,
    'packed',
    join(
      folder,
      readdirSync(folder).find((name) => name.endsWith('.tgz')),
    ),
  );
  writeFileSync(
    join(project, 'mine.ts'),
    `${MODULE}// @ts-expect-error\nfaults.pauseDaemons([{ nmae: 'x' }], 1);\n`,
  );
  const options = [
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    '--typeRoots',
    join(ROOT, 'node_modules/@types'),
    '--types',
    'node',
  ];
  await t.resolves(run([join(ROOT, 'node_modules/.bin/tsc'), ...options, 'mine.ts'], project));
});

await t.test('from a git URL', (t) => check(t, 'cloned', `git+file://${source}`));
