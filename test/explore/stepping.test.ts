import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import t from 'tap';
import { randomStream } from '../../src/core/random.ts';
import { SCHEDULERS } from '../../src/explore/schedulers.ts';
import { explore } from '../../src/index.ts';
import { explored, exploreScript, scripted, writeFile } from '../helpers/explore.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { fixture, pidsMatching } from '../helpers/processes.ts';

enterLab();

const MESH = [0, 1, 2].flatMap((from) =>
  [1, 2].flatMap((hop) =>
    ['x', 'y'].map((type) => [from, (from + hop) % 3, { type, reply: [{ type: `${type}r` }] }]),
  ),
);
const story = ({ events }) =>
  events.flatMap((event) => (event.step ? JSON.stringify([event.message ?? event.when, event.do]) : []));

t.test('the same seed makes the same decisions, and another seed others', async (t) => {
  for (const type of ['random', 'pct']) {
    const faults = [
      { do: 'drop', times: 2 },
      { do: 'duplicate', times: 1 },
    ];
    const run = (seed) => exploreScript(MESH, { scheduler: { type, seed, iterations: 2 }, faults });
    const [first, again, other] = [await run(5), await run(5), await run(6)];
    t.same(story(again), story(first), type);
    t.notSame(story(other), story(first));
    t.ok(first.struck.length > 0, 'faults are among its picks');
  }
});

t.test('order within a connection is kept, whatever the scheduler prefers', async (t) => {
  const script = ['a', 'b', 'c'].flatMap((type) => [
    [0, 2, { type }],
    [1, 2, { type: type.toUpperCase() }],
  ]);
  const { got } = await exploreScript(script, { scheduler: { type: (choices) => choices.at(-1) } });
  t.equal(got.join(' '), '2:A 2:B 2:C 2:a 2:b 2:c');
});

t.test('a step waits for a node that is still working, and for a write that Nagle holds back', async (t) => {
  const pair = (reply) => [{ type: 'one', reply }, { type: 'two' }];
  // Each answer makes the kernel readier to delay its acknowledgements.
  const chain = [1, 2, 3, 4, 5].reduce((reply) => pair(reply), []);
  const { steps, events } = await exploreScript([[0, 1, { type: 'ask', work: 150, reply: chain }]], {
    count: 2,
    scheduler: { type: (choices) => choices.at(-1) },
  });
  t.equal(steps, 11);
  t.notOk(
    events.some(({ drain }) => drain),
    'no message was missed, and left to the drain',
  );
});

t.test('a message that a timer sends is waited for, and a node that never rests is not', async (t) => {
  const script = [[0, 1, { type: 'ask', after: 100, reply: [{ type: 'late' }] }]];
  const timed = await exploreScript(script, { count: 2, timeouts: { idle: 60 }, scheduler: { steps: 2 } });
  t.same(timed.got, ['1:ask', '0:late']);
  const busy = await exploreScript([[0, 1, { type: 'ask', work: 1e9 }]], {
    count: 2,
    timeouts: { step: '100ms', idle: 60 },
    scheduler: { steps: 1 },
  });
  t.match(busy.events.at(-2), { type: 'judged', timers: true });
});

t.test('when the steps run out, the remaining messages and clients run before the check', async (t) => {
  const { got, events, failure } = await exploreScript(MESH, {
    scheduler: { steps: 2 },
    clients: [['sh', '-c', 'echo {ports} > {dir}/client-{id}; exit 3']],
    check: ['grep', '-E', '^[0-9]+,[0-9]+,[0-9]+$', '{dir}/client-0'],
  });
  t.equal(got.length, 24);
  t.match(
    events.find(({ type }) => type === 'client-exit'),
    { client: 0, error: 'exited with status 3' },
  );
  t.notOk(failure, 'only the check decides');
});

t.test('the drain and the check have time-outs', async (t) => {
  const { failure, warnings } = await exploreScript([], {
    count: 1,
    scheduler: { steps: 0 },
    clients: [['sleep', '7001']],
    check: ['sh', '-c', 'sleep 7002 & wait'],
    timeouts: { drain: '200ms', check: '200ms' },
  });
  t.match(warnings, [/still running after the 200ms of timeouts.drain/]);
  t.match(failure.reason, /did not finish within 200ms/);
  t.same(pidsMatching(/sleep 700/), []);
});

t.test('a node that exits unasked, or never listens, is a failure', async (t) => {
  t.equal(
    (await exploreScript([[0, 1, { type: 'die', exit: 0 }]], { count: 2 })).failure.reason,
    'node 1 exited with status 0 unasked',
  );
  const nodes = { count: 1, start: ['sh', '-c', 'echo thinking; sleep 7003'] };
  const { failure } = await explore(
    { nodes, protocol: 'jsonl', timeouts: { start: '500ms' } },
    { out: scratch() },
  );
  t.match(failure, { reason: /node 0 did not listen/, output: ['thinking'] });
});

t.test('with shared peers the translator names the sender', async (t) => {
  const { events } = await exploreScript(
    [
      [0, 2, { type: 'a', from: 0, reply: [{ type: 'b' }] }],
      [1, 2, { type: 'c' }],
    ],
    { peers: 'shared' },
  );
  const routes = events.flatMap(({ message }) =>
    message?.type ? `${message.type} ${message.from}>${message.to}` : [],
  );
  t.same(routes.toSorted(), ['a 0>2', 'b 2>0', 'c unknown>2']);
});

t.test("a user's scheduler and translator come from modules beside the config", async (t) => {
  const folder = scratch();
  writeFile('last.ts', 'export default (choices: unknown[]) => choices.at(-1);', folder);
  writeFile(
    'lines.js',
    `export default { frame: (bytes) => bytes.indexOf(10) + 1, decode: (frame) => ({ type: 'line', fields: { size: frame.length } }) };`,
    folder,
  );
  const { config } = scripted(
    [
      [0, 1, 'a'],
      [1, 0, 'bb'],
    ],
    { count: 2, protocol: './lines.js', scheduler: { type: './last.ts', iterations: 1 } },
  );
  await explore(writeFile('config.json', config, folder), { out: folder });
  const events = explored(folder);
  t.same(
    events.flatMap(({ fields }) => fields?.size ?? []),
    [5, 4],
  );
  await t.rejects(
    exploreScript(MESH, { scheduler: { type: () => 0 } }),
    /step 1 the scheduler must return one of its choices.*returned 0/,
  );
});

t.test('gRPC calls between nodes are scheduled message by message', async (t) => {
  const log = writeFile('log', '');
  const config = {
    nodes: {
      count: 2,
      start: [process.execPath, fixture('ledger-node.js'), '{id}', '{port}', '{peers}', log],
    },
    protocol: 'grpc',
    proto: fixture('ledger.proto'),
    scheduler: { iterations: 1 },
    timeouts: { step: 60, idle: 1, wait: 0 },
    faults: [{ when: { from: 1, direction: 'downstream' }, do: { increment: 'amount_cents' }, always: true }],
  };
  const { steps } = await explore(config, { out: scratch() });
  t.equal(steps, 5, 'two requests, two replies and the fault');
  t.same(readFileSync(log, 'utf8').trim().split('\n').slice(2).sort(), ['0 got 6', '1 got 5']);
});

t.test('pct runs the thread of highest priority, and changes its mind at most depth - 1 times', async (t) => {
  const choices = [0, 1, 2, 3].map((from) => ({ kind: 'deliver', message: { from, to: 9, type: 'x' } }));
  const picks = (seed, depth, length) => {
    const turn = { depth, length, iteration: 1, random: randomStream(seed, ''), memory: new Map() };
    return Array.from(
      { length },
      (_, index) => SCHEDULERS.pct(choices, { ...turn, step: index + 1 }).message.from,
    );
  };
  const switches = (order) => order.filter((from, index) => index > 0 && from !== order[index - 1]).length;
  fc.assert(
    fc.property(
      fc.nat(),
      fc.integer({ min: 1, max: 4 }),
      (seed, depth) => switches(picks(seed, depth, 30)) < depth,
    ),
    { seed: 1 },
  );
  // A bug of depth 2: thread 0 must run exactly four steps, and then give way. The paper promises 1 / (n k).
  const hits = Array.from({ length: 4000 }, (_, seed) => picks(seed, 2, 10)).filter(
    (order) => order.lastIndexOf(0) === 3,
  );
  t.ok(hits.length / 4000 > 0.75 / (4 * 10), `${hits.length} of 4000`);
});

t.test('the drain keeps up with heartbeats that outrun single steps', async (t) => {
  const start = [process.execPath, fixture('heartbeat.js'), '{id}', '{port}', '{peers}', '{dir}'];
  const hearsFreshOnes =
    'for _ in 1 2 3; do since=$(date +%s%3N); until [ "$(tail -1 $0/heard)" -gt $since ]; do sleep 0.1; done; done';
  const { failure } = await exploreScript([], {
    nodes: { count: 2, start },
    check: ['sh', '-c', hearsFreshOnes, '{dir}'],
    scheduler: { steps: 5 },
    timeouts: { idle: 30, step: 0.2, drain: 1, check: 30 },
  });
  t.same(failure, undefined);
});
