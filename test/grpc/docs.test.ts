// Follows docs/guides/grpc.md: a block that starts with a file's name is saved under it, and each `sh` block is run.
import { copyFileSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { call, ORDER, SHOP_PROTO, shopClient, startEtcd } from '../helpers/grpc.ts';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { run, SHARED_ROOT, start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const cwd = scratch();
mkdirSync(join(cwd, 'node_modules'));
symlinkSync(SHARED_ROOT, join(cwd, 'node_modules/gremlins-chaos'));
symlinkSync(join(SHARED_ROOT, 'node_modules/@grpc'), join(cwd, 'node_modules/@grpc'));
symlinkSync(join(SHARED_ROOT, 'bin/gremlins.js'), join(cwd, 'gremlins'));
copyFileSync(SHOP_PROTO, join(cwd, 'shop.proto'));

await t.test('the examples work', async (t) => {
  await startEtcd(t);
  let output;
  for (const [, language, code] of readFileSync(join(ROOT, 'docs/guides/grpc.md'), 'utf8').matchAll(
    /^```(\w+)\n(.*?)^```$/gms,
  )) {
    const file = code.match(/^(?:\/\/|#) (\S+)\n/)?.[1];
    if (file) writeFileSync(join(cwd, file), code);
    if (file === 'server.mjs') {
      start(t, [process.execPath, file], { cwd, env: { ...process.env, CHAOS: 'on' } });
      const client = shopClient(t, 50_050, { 'grpc.initial_reconnect_backoff_ms': 50 });
      await until('the server answers', async () => (await call(client, ORDER)).status === 'OK');
    }
    if (language === 'text') t.match(output, code, 'it prints what the page shows');
    if (language !== 'sh') continue;
    output = await run(['bash', '-ec', code], { cwd, env: { PATH: `${cwd}:${process.env.PATH}` } });
    t.match(output, /^seed: \d+$/m, code.split('\n')[0]);
  }
});
