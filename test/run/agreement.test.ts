import { existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import t from 'tap';
import { gremlins, writeModule } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab();

const scene = fc.record({
  shape: fc.constantFrom('one-shot', 'command', 'for', 'endless'),
  wrong: fc.constantFrom('nothing', 'nothing', 'nothing', 'throws', 'fault fails', 'target absent'),
  check: fc.constantFrom(undefined, undefined, 0, 1, 125),
  end: fc.constantFrom('itself', 'itself', 'SIGINT', 'SIGTERM', 'heal', 'halt', 'folder deleted'),
});

/** The table in the docs, written down a second time. */
function expectedStatus({ shape, wrong, check, end }) {
  const isProfile = shape === 'for' || shape === 'endless';
  if (wrong !== 'nothing' && !(isProfile && wrong === 'target absent')) return 1;
  const signal = shape !== 'endless' && { SIGINT: 130, SIGTERM: 143 }[end];
  if (signal && !isProfile) return signal;
  if (check === 1) return 1;
  if (signal) return signal;
  return check === 125 || (end !== 'itself' && shape !== 'endless') ? 125 : 0;
}

async function play(t, { shape, wrong, check, end }) {
  const folder = scratch();
  const [junit, trace, done, begun] = ['junit.xml', 'trace.jsonl', 'done', 'begun'].map((name) =>
    join(folder, name),
  );
  const options = { env: { GREMLINS_STATE_DIR: join(folder, 'state') } };
  const first = {
    nothing: "faults.command({ run: ['true'] })",
    throws: "() => { throw new Error('lost a write'); }",
    'fault fails': "faults.command({ run: ['false'] })",
    'target absent': "faults.pauseDaemons(['nobody-here'], 1)",
  }[wrong];
  const module = writeModule(`
    import { existsSync, writeFileSync } from 'node:fs';
    export const first = ${first};
    export const pause = faults.pauseDaemons([{ pid: ${start(t, ['sleep', '600'])} }], 600);
    export const held = metafaults.during(pause, async (ctx) => {
      writeFileSync('${begun}', '');
      while (!existsSync('${done}')) await ctx.sleep(0.01);
    });
    export const profile = [async () => {
      await first().catch(() => {});
      await held();
    }];`);
  const command = ['sh', '-c', `touch ${begun}; until test -e ${done}; do sleep 0.01; done`];
  const common = [
    '--junit',
    junit,
    '--trace',
    trace,
    ...(check === undefined ? [] : ['--check', `exit ${check}`]),
  ];
  const values = {
    'one-shot': ['-f', 'first', 'held'],
    command: ['-f', 'metafaults.sequence(metafaults.when(() => true, first), pause)', '--', ...command],
    for: ['-p', module, '--for', '10m'],
    endless: ['-p', module],
  }[shape];
  if (shape === 'command' && wrong === 'nothing') values[1] = 'pause';
  const running = gremlins(['-m', module, ...common, ...values], options);
  await until('it has begun or ended', () => existsSync(begun) || running.exitCode !== null);
  if (running.exitCode === null) {
    if (end === 'itself') writeFileSync(done, '');
    else if (end === 'folder deleted') rmSync(join(folder, 'state'), { recursive: true, maxRetries: 5 });
    else if (end.startsWith('SIG')) running.kill(end);
    else await gremlins([end], options);
  }
  const { exitCode, stdout, stderr } = await running;
  const xml = readFileSync(junit, 'utf8');
  const report = await gremlins(['report', trace], options);
  return {
    stderr,
    status: exitCode,
    summary: stdout.match(/^(passed|failed|no verdict)(:|$)/m)?.[1],
    junit: /<failure/.test(xml) ? 'failed' : /<error/.test(xml) ? 'no verdict' : 'passed',
    report: report.stdout.split('\n')[0].toLowerCase(),
  };
}

await t.test(
  'the status, JUnit, the summary and the report give one verdict, and the right one',
  async (t) => {
    const seen = new Set();
    for (const each of fc.sample(scene, { seed: 6, numRuns: 48 })) {
      const status = expectedStatus(each);
      const verdict = { 0: 'passed', 1: 'failed' }[status] ?? 'no verdict';
      const { stderr, ...got } = await play(t, each);
      t.same(got, { status, summary: verdict, junit: verdict, report: verdict }, JSON.stringify(each), {
        stderr,
      });
      seen.add(status);
    }
    t.same([...seen].sort(), [0, 1, 125, 130, 143], 'every status came up');
  },
);
