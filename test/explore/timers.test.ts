import { join } from 'node:path';
import t from 'tap';
import { writeFile } from '../helpers/explore.ts';
import { gremlins, readTrace } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { fixture } from '../helpers/processes.ts';

enterLab();
const NOT_ABORTED = 'check: [test, "!", -e, "{dir}/aborted"]';
const COMMITTED = 'check: [test, -e, "{dir}/committed"]';

async function explore(mode, ...lines) {
  const start = `[node, ${fixture('commit-node.js')}, {id}, {port}, {peers}, {dir}, ${mode}]`;
  const config = writeFile(
    'config.yml',
    [`nodes: { count: 2, start: ${start} }`, 'protocol: jsonl', ...lines].join('\n'),
  );
  const out = scratch();
  return {
    ...(await gremlins(['explore', config, '--seed', '1', '--out', out])),
    out,
    failure: join(out, 'failure.jsonl'),
  };
}

await t.test('with default settings a slow message is tried, replayed and kept by shrinking', async (t) => {
  const found = await explore('hasty', NOT_ABORTED, 'scheduler: { replays: 1 }');
  t.match(found, { exitCode: 1, stdout: /reproduced: 1 of 1/ });
  t.match(await gremlins(['shrink', found.failure, '--repeat', '0']), {
    exitCode: 0,
    stdout: /after 1s, deliver (yes|commit)/,
  });
});

await t.test('a replay waits where the run waited for a timer', async (t) => {
  const found = await explore(
    'hasty',
    NOT_ABORTED,
    'scheduler: { replays: 0 }',
    'timeouts: { idle: 1s, wait: 0 }',
    'faults: [{ when: { type: commit }, do: drop, always: true }]',
  );
  t.equal(found.exitCode, 1);
  t.match(await gremlins(['replay', found.failure]), { exitCode: 1, stdout: /failed again/ });
});

await t.test('a restarted node gets time for its timers', async (t) => {
  const crash = 'faults: [{ when: { type: commit }, do: [drop, { crash: 1 }], always: true, times: 1 }]';
  const sound = await explore('sound', COMMITTED, crash, 'scheduler: { iterations: 2 }');
  t.match(sound, { exitCode: 0, stdout: /2 struck|4 struck/ });
  const hurried = await explore(
    'sound',
    COMMITTED,
    crash,
    'scheduler: { replays: 0 }',
    'timeouts: { idle: 0 }',
  );
  t.equal(hurried.exitCode, 1);
  t.match(
    await gremlins(['replay', hurried.failure]),
    { exitCode: 1, stdout: /^followed 4 of 4 steps/ },
    'a drop and a crash in one step replay',
  );
});

await t.test('a check that fails with no faults is not called a bug', async (t) => {
  const result = await explore(
    'sound',
    'check: [test, -e, "{dir}/comitted"]',
    'faults: [{ do: drop }]',
    'scheduler: { replays: 0 }',
  );
  t.match(result, {
    exitCode: 1,
    stdout: /^failed in the orderly iteration, with no faults: .*Nothing was explored/,
  });
  t.notOk(readTrace(result.failure).events.some(({ type }) => type === 'fault'));
});

await t.test('a search in which no message was sent has no verdict', async (t) => {
  const config = writeFile(
    'config.yml',
    `
    nodes: { count: 1, start: [socat, "tcp-listen:{port},fork,reuseaddr", /dev/null] }
    protocol: jsonl
    check: [sh, -c, 'test "$0 $1 $2" = "1.10 007 true"', 1.10, 007, true]
    scheduler: { iterations: 1 }`,
  );
  const out = scratch();
  t.match(await gremlins(['explore', config, '--out', out]), {
    exitCode: 125,
    stdout: /^no verdict: no message came through/,
  });
  t.match(await gremlins(['report', join(out, 'trace.jsonl')]), { stdout: /^No verdict/ });
});
