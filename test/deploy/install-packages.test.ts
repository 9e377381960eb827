import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { run } from '../helpers/processes.ts';

enterLab();

await t.test('a server that is installed for the tests is not left enabled', async (t) => {
  // The lab's own layers take every change, so that this machine's units stay as they are.
  for (const folder of ['/etc', '/usr/sbin', '/var/lib']) {
    const layers = `lowerdir=${folder},upperdir=${scratch()},workdir=${scratch()}`;
    await run(['mount', '-t', 'overlay', 'overlay', '-o', layers, folder]);
  }
  const tools = scratch();
  const link = '/etc/systemd/system/multi-user.target.wants/redis-server.service';
  const fake = (name, script) => writeFileSync(join(tools, name), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  fake('dpkg-query', '[ "$1" = --show ] || exec /usr/bin/dpkg-query "$@"');
  fake(
    'apt-get',
    `[ "$1" = update ] || { systemctl enable redis-server.service; test -L ${link} && touch ${tools}/enabled; }`,
  );
  await run([join(ROOT, 'scripts/install-packages'), 'redis-server'], {
    env: { PATH: `${tools}:${process.env.PATH}` },
  });
  t.same([existsSync(join(tools, 'enabled')), existsSync(link)], [true, false]);
});
