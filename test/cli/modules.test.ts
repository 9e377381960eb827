import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { gremlins, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';

enterLab();

function folderWith(files) {
  const folder = scratch();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

const say = (word) => `metafaults.sequence(() => console.log('${word}'))`;
const esm = (word) => `import { metafaults } from 'gremlins-chaos';\nexport const hello = ${say(word)};\n`;

await t.test(
  'a module may be any kind of file, a dotted name or a package, with no node_modules or build step',
  async (t) => {
    const cwd = folderWith({
      'a.ts': `\uFEFF${esm('ts')}enum Kind { One }\nexport const kind: Kind = Kind.One;\n`.replaceAll(
        '\n',
        '\r\n',
      ),
      'b.js': esm('js'),
      'c.mjs': `${esm('mjs')}await Promise.resolve();`,
      'd.cjs': `const { metafaults } = require('gremlins-chaos');\nmodule.exports = { hello: ${say('cjs')} };`,
      'my/chaos.ts': "export { hello } from './shared';",
      'my/shared.ts': esm('dotted'),
      'my-file.ts':
        "export { hello } from './inner.mjs';\nexport { rs_pause } from 'gremlins-chaos/profiles/hbase';",
      'inner.mjs': esm('nested'),
      'node_modules/pack/package.json': '{ "name": "pack", "type": "module", "exports": "./main.js" }',
      'node_modules/pack/main.js': esm('package'),
    });
    const modules = [
      './a.ts',
      'b.js',
      join(cwd, 'c.mjs'),
      './d.cjs',
      'my.chaos',
      './my-file.ts',
      'pack',
    ].flatMap((name) => ['-m', name]);
    const faults = ['a', 'b', 'c', 'd', 'chaos', 'my_file', 'pack'].flatMap((name) => [
      '-f',
      `${name}.hello`,
    ]);
    t.match(await gremlins([...modules, ...faults], { cwd }), {
      exitCode: 0,
      stdout: /^ts\njs\nmjs\ncjs\ndotted\nnested\npackage\n/,
    });
    t.match(
      await gremlins(['-m', 'a', '-f', 'hello'], { cwd }),
      { exitCode: 0, stdout: /^ts\n/ },
      'a bare export works',
    );
    t.match(await gremlins(['-m', 'a', '-m', 'b', '-f', 'hello'], { cwd }), {
      exitCode: 2,
      stderr: /Write a.hello or b.hello/,
    });
  },
);

await t.test("a module beside another copy of the package gets the running command's instance", async (t) => {
  const cwd = folderWith({ 'outer.mjs': "export { hello } from './inner.mjs';", 'inner.mjs': esm('joined') });
  // Other tests' runs write and rename the code cache meanwhile.
  const options = { recursive: true, filter: (path) => !path.includes('.cache') };
  for (const part of ['package.json', 'dist'])
    cpSync(`/run/checkout/${part}`, join(cwd, 'node_modules/gremlins-chaos', part), options);
  t.match(
    (await gremlins(['-m', './outer.mjs', '-f', 'hello', '--dry-run'], { cwd })).stdout,
    /^hello\n {2}function: your own/,
  );
});

await t.test(
  'bad usage or input is exit 2, with the cause, no stack trace and nothing injected',
  async (t) => {
    const first = ['-f', '() => console.log("injected")'];
    const inModule = (source) => [...first, '-m', writeModule(`\n${source}`)];
    const cases = [
      [[...first, '-m', 'gremlins.profiles.hbase', '-f', 'hbase.rs_puase'], /Did you mean hbase.rs_pause\?/],
      [[...first, '-m', 'hbase', '-f', 'rs_paus'], /Did you mean rs_pause\?/],
      [[...first, '-f', 'faults.pauseDeamons(["a"], 1)'], /Did you mean faults.pauseDaemons\?/],
      [[...first, '-f', 'hbase.rs_pause'], /Add: -m gremlins.profiles.hbase/],
      [
        [...first, '-f', 'faults.pauseDaemons'],
        /needs its arguments: faults.pauseDaemons\(targets, duration\)/,
      ],
      [[...first, '-f', 'faults.pauseDaemons(["a"]'], /not a JavaScript expression/],
      [
        [...first, '-f', 'faults.pauseDaemons(["a"], "5 mins")'],
        /duration: expected a duration.*got '5 mins'/,
      ],
      [[...first, '-f', 'faults.pauseDaemons(["a"], 1, 2)'], /too many/],
      [[...first, '-f', 'faults.pauseDaemons(["a"])'], /duration: expected .* got nothing/],
      [[...first, '-m', 'hbase', '-f', 'hbase.profile'], /Run it with -p/],
      [['-m', 'hbase', '-p', 'hbase.rs_pause'], /got a fault. Run it with -f/],
      [['-p', 'hbsae'], /Did you mean hbase\?/],
      [['-p', writeModule('export const x = 1;')], /exports no profile/],
      [[...first, '-p', 'hbase'], /not both/],
      [[...first, '-m', './absent.ts'], /absent.ts does not exist/],
      [[...first, '-m', 'gremlins.profiles.hbas'], /Did you mean hbase\?/],
      [inModule('export const broken = (;'), /mine\.ts:3: syntax error/],
      [
        inModule('export const f = metafaults.pickFault([[-1, () => {}]]);'),
        /mine\.ts:3: metafaults.pickFault.*got -1/,
      ],
      [inModule('export const f = metafaults.pickFault([[0, () => {}]]);'), /mine\.ts:3: .*weight above 0/],
      [inModule('undefinedName();'), /mine\.ts:3: undefinedName is not defined/],
      [inModule("import 'absent-package';"), /mine\.ts:3: .*absent-package/],
      [['-p', 'hbase', '--for', 'soon'], /--for: expected a duration/],
      [[...first, '--seed', '1.5'], /--seed: expected a whole number/],
      [[...first, '--trace', '/run/absent/trace'], /cannot write the trace/],
      [[...first, '--log-format', 'xml'], /text, json/],
      [[...first, '--', 'no-such-command'], /not found/],
      [['--dry-run', 'heal'], /heal does not take --dry-run/],
      [['heal', '--', 'true'], /does not take a command/],
      [['stauts'], /Did you mean status\?/],
      [[], /Usage/],
    ];
    for (const [values, message] of cases) {
      const { exitCode, stdout, stderr } = await gremlins(values);
      t.match(
        { exitCode, stdout, stderr },
        { exitCode: 2, stdout: /^$/, stderr: message },
        values.slice(-2).join(' '),
      );
      t.notMatch(stderr, /^\s*(error:\s+)?at /m);
    }
  },
);

await t.test('an edited module is compiled again', async (t) => {
  const cwd = scratch();
  for (const word of ['one', 'one', 'two']) {
    writeFileSync(join(cwd, 'a.ts'), esm(word));
    t.match((await gremlins(['-m', 'a', '-f', 'hello'], { cwd })).stdout, new RegExp(`^${word}\n`));
  }
});

await t.test('list shows the built-ins with their parameters, and what a module exports', async (t) => {
  const module = writeModule(
    'export const mine = () => {};\nexport const profile = [triggers.Periodic(1, mine)];',
  );
  const { stdout } = await gremlins(['-m', module, 'list']);
  t.match(stdout, /faults.killDaemons\(targets, signal, restartAfter\?\)\n.*\n +targets +the processes/);
  t.match(stdout, /metafaults.maybeFault\(p, fault\)/);
  t.match(stdout, /triggers.Periodic\(period, fault\)/);
  t.match(stdout, /mine.mine +fault +your own function\n +mine.profile +profile +Periodic/);
  t.notMatch(stdout, /kill_daemons/);
});

await t.test(
  '--help has examples, --version a version, and the Python spellings name the same functions',
  async (t) => {
    t.match(await gremlins(['--help']), { exitCode: 0, stdout: /Examples:\n {2}gremlins / });
    t.match(await gremlins(['--version']), { exitCode: 0, stdout: /^\d+\.\d+\.\d+$/ });
    const { faults, metafaults } = await import('../../dist/index.js');
    const library = { ...faults, ...metafaults };
    for (const name of [
      'kill_daemons',
      'pause_daemons',
      'drop_packets_to_daemons',
      'fail_network',
      'pick_fault',
      'maybe_fault',
    ]) {
      t.equal(
        library[name],
        library[name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())] ?? 'missing',
        name,
      );
    }
  },
);
