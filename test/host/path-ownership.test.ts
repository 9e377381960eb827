import { mkdirSync, symlinkSync } from 'node:fs';
import t from 'tap';
import { linksTo } from '../../src/host/path-ownership.ts';

t.test('every link that the kernel follows is found, however the path is written', async (t) => {
  const top = t.testdir();
  mkdirSync(`${top}/real/deep`, { recursive: true });
  symlinkSync('real/deep', `${top}/first`);
  symlinkSync('deep', `${top}/real/second`);
  symlinkSync('first/../second/', `${top}/third`);
  symlinkSync(`${top}/third`, `${top}/fourth`);
  const names = (path) =>
    linksTo(path)
      .filter((link) => link.path.startsWith(`${top}/`))
      .map((link) => link.path.split('/').at(-1))
      .sort();
  t.same(names(`${top}/real/deep/missing/file`), []);
  t.same(names(`${top}/first//`), ['first']);
  t.same(names(`${top}/fourth/.`), ['first', 'fourth', 'second', 'third']);
});
