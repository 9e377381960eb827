import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins, hold, journalFiles, readTrace, writeModule } from '../helpers/gremlins.ts';
import { startEtcd } from '../helpers/grpc.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isRunning, pidsMatching, run, startServer } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();
const server = await startServer(t);
const pause = (time) => fault('pauseDaemons', [server.target], time);
const isAwake = `! grep -q 'T (stopped)' /proc/${server.pid}/status`;

await t.test('the check runs once all has healed, and decides the exit status', async (t) => {
  const passed = await gremlins([
    ...pause(60),
    '--for',
    '200ms',
    '--check',
    `${isAwake} && test -s "$GREMLINS_TRACE"`,
  ]);
  t.match(passed, { exitCode: 0, stdout: /^check: passed$/m });
  t.notMatch(passed.stdout, 'replay');

  const junit = join(scratch(), 'junit.xml');
  const check = String.raw`printf 'lost <3> & "more"\033\n'; exit 4`;
  const failed = await gremlins([...pause(0), '--check', check, '--junit', junit]);
  t.match(failed, { exitCode: 1, stderr: /lost <3>.*\n.*the check exited with status 4/ });
  const xml = readFileSync(junit, 'utf8');
  t.match(xml, /<testsuite name="gremlins" tests="3" failures="1"/);
  t.match(xml, /<failure message="the check exited with status 4">.*gremlins replay/);
  t.match(xml, '<system-out>lost &#60;3&#62; &#38; &#34;more&#34;\ufffd&#10;</system-out>');

  const [, printed] = failed.stdout.match(/^replay: gremlins (.*)$/m);
  const again = await gremlins([], { prefix: ['sh', '-c', `"$0" "$1" ${printed}`] });
  t.match(again, { exitCode: 1, stdout: /1 run[\s\S]*check: failed/ }, 'the printed command replays it');
});

await t.test('a slip in --check or --junit is refused before any fault', async (t) => {
  for (const [flags, stderr] of [
    [['--check', './verfy.sh all'], /verfy.sh was not found/],
    [['--check', 'echo "open'], /--check echo "open: .*[Ss]yntax|unexpected/],
    [['--junit', '/run/none/junit.xml'], /--junit .*cannot write there/],
  ])
    t.match(await gremlins([...pause(60), ...flags]), { exitCode: 2, stderr, stdout: /^$/ });
});

await t.test('a check that hangs is ended by its time-out or by a signal', async (t) => {
  const check = ['--check', 'echo began; sleep 888; true'];
  t.match(await gremlins([...pause(0), ...check, '--check-timeout', '200ms']), {
    exitCode: 1,
    stderr: /did not finish within 200ms/,
  });
  const running = gremlins([...pause(0), ...check]);
  await running.logged(/^began/m);
  running.kill('SIGINT');
  t.match(await running, { exitCode: 130, stderr: /no verdict/ });
  await until('the check is gone', () => pidsMatching(/^sleep 888/).length === 0);
});

await t.test('a profile that is stopped by a signal is still checked', async (t) => {
  const { running } = await hold(t, ['-p', `[triggers.Periodic(0.01, ${pause(60)[1]})]`, '--check', 'false']);
  running.kill('SIGTERM');
  t.match(JSON.parse((await running).stdout), { status: 1, check: 'failed' });
});

await t.test('--for does not pass a command that it cut short', async (t) => {
  const result = await gremlins([...pause(60), '--for', '200ms', '--', 'sleep', '60']);
  t.match(result, { exitCode: 1, stderr: /--for ran out before the command had finished/ });
});

await t.test('a probe that keeps failing heals all and exits 1, and so does the replay', async (t) => {
  const probe = `triggers.Probe('50ms', ${JSON.stringify(['sh', '-c', isAwake])}, { failAfter: '300ms', name: 'awake' })`;
  const result = await gremlins(['-p', `[${probe}, triggers.Periodic(0.1, ${pause(600)[1]})]`]);
  t.match(result, { exitCode: 1, stderr: /probe awake failed for longer than 300ms/ });
  t.same([isRunning(server.pid), journalFiles()], [true, []]);
  t.ok(readTrace(result).events.some(({ type, ok }) => type === 'probe' && !ok));
  const [, trace] = result.stdout.match(/^replay: gremlins replay (\S+)$/m);
  t.match(await gremlins(['replay', trace]), { exitCode: 1, stderr: /probe awake failed/ });
});

await t.test('inside atMost, the slot is held until the system has recovered', async (t) => {
  await startEtcd(t);
  const sick = join(scratch(), 'sick');
  const module = writeModule(`
    const breakIt = faults.command({ run: ['touch', '${sick}'] });
    const gated = metafaults.whenHealthy(['test', '!', '-e', '${sick}'], breakIt);
    export const one = metafaults.atMost(1, gated, { etcd: 'http://127.0.0.1:2379', key: 'slots', maxDuration: 120 });`);
  const trace = join(scratch(), 'trace.jsonl');
  writeFileSync(trace, '');
  const running = gremlins(['-m', module, '-f', 'one', '--trace', trace]);
  const slots = () => run(['etcdctl', 'get', '', '--prefix', '--keys-only'], { env: { ETCDCTL_API: '3' } });
  await until(
    'the check fails',
    () => existsSync(sick) && readFileSync(trace, 'utf8').includes('"ok":false'),
  );
  t.match(await slots(), 'slots');
  await run(['rm', sick]);
  t.equal((await running).exitCode, 0);
  t.equal(await slots(), '');
});
