import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import t from 'tap';
import { cluster, loadCluster, metafaults, partitions } from '../../src/index.ts';
import { clusterRisks, readRecord, recordedFault } from '../../src/nodes/agents/record.ts';
import { clusterModule, makeCertificate, startNodes, TOKEN } from '../helpers/cluster.ts';
import { gremlins, hold, readTrace } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { firewallRules } from '../helpers/network.ts';
import { isRunning, isStopped, start } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

const clusterFaultFrom = (builtin, parameters) => recordedFault('run', readRecord(builtin, parameters));

enterLab(3);
process.env.GREMLINS_TOKEN = TOKEN;
const victims = [1, 2, 3].map((host) => start(t, ['sleep', '1000'], { host }));
const tls = await makeCertificate([1, 2, 3].map((host) => addressOf(host)));
const notes = join(scratch(), 'notes');
const module = clusterModule(`
  import { appendFileSync } from 'node:fs';
  const number = Number(process.env.NODE_NUMBER);
  const victim = { pid: ${JSON.stringify(victims)}[number - 1] };
  export const pause = faults.pauseDaemons([victim], 600);
  export const blink = faults.pauseDaemons([victim], 0.01);
  export const fails_on_3 = async (ctx) => {
    if (number < 3) return pause();
    await ctx.sleep(0.2);
    throw new Error('out of luck');
  };
  export const draw = (ctx) => appendFileSync('${notes}', number + ' ' + ctx.random.float() + '\\n');
  export const stuck = faults.command({ run: ['true'], undo: ['false'], duration: 0.01 });
  export const profile = [triggers.WebServerTrigger(12321, { host: '::', tls: ${JSON.stringify(tls)} })];`);
const { urls, nodes: daemons } = await startNodes(t, 3, module, 'https');
const options = { ca: tls.cert };
const nodes = cluster(urls, options);
const paused = () => victims.flatMap((pid, index) => (isStopped(pid) ? `n${index + 1}` : []));
const pausedBy = (fault) => metafaults.during(fault, paused)();
const healed = () =>
  until('all is healed', () => daemons.every(({ effects }) => effects() === 0) && victims.every(isRunning));
const conductor = (source, more = {}) =>
  clusterModule(
    `const nodes = cluster(${JSON.stringify(urls)}, ${JSON.stringify({ ...options, ...more })});\n${source}`,
  );
const file = join(dirname(tls.cert), 'cluster.yaml');
const listing = (more = '') =>
  `version: 1\nca: cert.pem\nnodes:\n${Object.entries(urls)
    .map(([name, url]) => `  ${name}: ${url}\n`)
    .join('')}${more}`;
writeFileSync(file, listing());

await t.test('a named fault runs on the chosen nodes, and on no other', async (t) => {
  for (const [choice, count] of Object.entries({ one: 1, minority: 1, majority: 2, all: 3 }))
    t.equal((await pausedBy(nodes.on(choice, 'mine.pause'))).length, count, choice);
  t.same(await pausedBy(nodes.on('n2', 'pause')), ['n2']);
  t.same(await pausedBy(nodes.on(['n3', 'n1'], 'pause')), ['n1', 'n3']);
  t.same(await pausedBy((await loadCluster(file)).on(async () => 'n3', 'pause')), ['n3']);
  t.same(paused(), []);
  await t.rejects(nodes.on(() => undefined, 'pause')(), { name: 'SkipError', message: /returned no node/ });
  await t.rejects(nodes.on(() => 'n9', 'pause')(), /returned: there is no node 'n9'/);
});

await t.test(
  'a node that fails, refuses or is unreachable is named, and the others are rolled back',
  async (t) => {
    const other = createServer((_request, response) => response.end('hello')).listen(8080, '127.0.0.1');
    t.teardown(() => void other.close().closeAllConnections());
    const withThird = (url, more) => cluster({ ...urls, n3: url }, { ...options, ...more });
    const cases = [
      [nodes.on('all', 'fails_on_3'), /^n3: out of luck$/],
      [nodes.on('n2', 'nothing'), /^n2 refused: there is no fault 'nothing' here. Known: .*mine.pause/],
      [nodes.isolate('n1', '11m'), /^n\d refused: .*maxDuration, 10m/],
      [
        withThird('https://10.77.0.3:1').on('all', 'pause'),
        /^n3 \(https:\/\/10.77.0.3:1\) is unreachable: .*ECONNREFUSED/,
      ],
      [withThird('https://10.77.0.3:1').isolate('n1', 600), /^n3 .* is unreachable/],
      [withThird('http://127.0.0.1:8080').on('all', 'pause'), /^n3 .* not as gremlins does/],
      [cluster(urls, { ...options, token: 'other' }).on('n1', 'pause'), /^n1 refused: it has another token/],
      [cluster(urls).on('n1', 'pause'), /^n1 .* unreachable: self.signed certificate.*Give ca/],
    ];
    for (const [fault, message] of cases) {
      await t.rejects(fault(), { message }, `${message}`);
      t.same([paused(), daemons.map(({ effects }) => effects())], [[], [0, 0, 0]]);
    }
  },
);

await t.test('a node that hangs is given up when its lease lapses', async (t) => {
  const { daemon } = daemons[2];
  const fault = cluster(urls, { ...options, lease: 6 }).on('all', 'pause');
  const hang = (ctx) => {
    daemon.kill('SIGSTOP');
    return ctx.sleep(600);
  };
  await t.rejects(metafaults.during(fault, hang)(), /^n3 .* no answer .* lease of 6s lapses/);
  t.same(paused(), ['n3']);
  daemon.kill('SIGCONT');
  await healed();
});

await t.test('a node that answers late is asked again before it is hung up on', async (t) => {
  let first;
  let wasOpen;
  const slow = createServer(({ method, socket }, response) => {
    const answer = (state) =>
      response.end(
        JSON.stringify({ id: 'a', fault: 'pause', startedAt: new Date(), state, events: [], next: 0 }),
      );
    if (method === 'POST') answer('holding');
    else if (!first) first = socket;
    else {
      wasOpen = first.readable;
      answer('ok');
    }
  }).listen(8081, '127.0.0.1');
  t.teardown(() => void slow.close().closeAllConnections());
  await cluster({ n1: 'http://127.0.0.1:8081' }, { lease: 6 }).on('n1', 'pause')();
  t.ok(wasOpen);
  t.ok(await until('the first try is closed', () => first.destroyed));
});

await t.test('the nodes heal when the conductor is interrupted, killed or frozen', async (t) => {
  const source =
    "export const both = metafaults.all(nodes.on('all', 'pause'), nodes.partition(partitions.halves, 600));";
  for (const [signal, lease] of [
    ['SIGINT', 600],
    ['SIGKILL', 30],
    ['SIGSTOP', 6],
  ]) {
    const { running } = await hold(t, ['-m', conductor(source, { lease }), '-f', 'both']);
    await running.logged(/("type":"applied".*){6}/s);
    for (const host of [1, 2, 3]) t.not((await firewallRules(host)).length, 0);
    running.kill(signal);
    await healed();
    for (const host of [1, 2, 3]) t.same(await firewallRules(host), [], `${signal}: n${host} is whole`);
  }
});

await t.test(
  "the trace holds every node's part and no token, and a seed repeats the nodes' own draws",
  async (t) => {
    const mine = conductor(
      `
    export const cut = nodes.partition(partitions.isolate, 0.05);
    export const blink = nodes.on('majority', 'blink');
    export const draw = nodes.on('majority', 'draw');`,
      { token: TOKEN },
    );
    const draws = async (work) => {
      writeFileSync(notes, '');
      const result = await work();
      return { result, drawn: readFileSync(notes, 'utf8').trim().split('\n').sort() };
    };
    const runWith = (seed) =>
      draws(() => gremlins(['-m', mine, '-f', 'cut', 'blink', 'draw', '--seed', seed]));
    const [first, again, other] = [await runWith('1'), await runWith('1'), await runWith('2')];
    t.match(first.result.stdout, 'faults: 3 run, 0 skipped, 0 failed');
    t.same(again.drawn, first.drawn);
    t.notSame(other.drawn, first.drawn);

    const { events } = readTrace(first.result);
    const ofType = (wanted, from = events) => from.filter(({ type }) => type === wanted);
    t.same(
      ofType('decision', readTrace(again.result).events).map(({ choice }) => choice),
      ofType('decision').map(({ choice }) => choice),
    );
    t.notMatch(JSON.stringify(events), TOKEN);
    const [cut, blink, draw] = ofType('start');
    t.same([cut.builtin, blink.builtin, ofType('start').length], ['cluster.partition', 'cluster.run', 3]);
    for (const type of ['applied', 'reverted']) {
      const nodesIn = ({ path }) =>
        ofType(type)
          .flatMap((event) => (event.path === path ? event.node : []))
          .sort();
      t.same([nodesIn(cut), nodesIn(blink)], [['n1', 'n2', 'n3'], blink.parameters.on], type);
    }
    t.ok(
      ofType('node').some(({ event }) => event.builtin === 'pauseDaemons'),
      "with the node's own events",
    );

    t.same(
      (await draws(clusterFaultFrom(draw.builtin, draw.parameters))).drawn,
      first.drawn,
      'a record rebuilds the fault',
    );
    t.equal(clusterRisks(cut.builtin, cut.parameters)[0], 'send your token to https://10.77.0.1:12321 (n1)');
    t.match(
      clusterRisks(cut.builtin, { ...cut.parameters, tokenFile: '/run/x' })[0],
      'send the contents of /run/x to',
    );
    t.throws(() => clusterFaultFrom(draw.builtin, { ...draw.parameters, on: ['n7'] }), /no node 'n7'/);
  },
);

await t.test('a dry run asks the nodes, changes nothing, and calls no function', async (t) => {
  const mine = conductor(`
    export const cut = nodes.partition([['n1'], ['n2', 'n3']], 5);
    export const led = nodes.isolate(() => process.exit(9), 5);
    export const typo = nodes.on('n2', 'paus');
    export const bare = nodes.on('n2', 'cutPeers');`);
  const { stdout, exitCode } = await gremlins(['-m', mine, '-f', 'cut', 'led', 'typo', 'bare', '--dry-run']);
  t.match(stdout, 'bare: would fail: cutPeers needs parameters on n2');
  t.match(stdout, 'cut: partition the nodes for 5s\n    n1: drop packets from n2, n3\n');
  t.match(stdout, /led: .*not called.*\ntypo: would fail: n2 has no fault paus/);
  t.equal(exitCode, 1);
});

await t.test('status, heal, halt and resume act on every node, and name those out of reach', async (t) => {
  const partly = join(dirname(file), 'partly.yaml');
  writeFileSync(
    partly,
    `\uFEFF${listing('  gone: https://10.77.0.1:1\n  lost: https://10.77.0.2:1\n').replaceAll('\n', '\r\n')}`,
  );
  const ended = t.rejects(nodes.on(['n1', 'n3'], 'pause')(), /ended its part early: the node was healed/);
  await until('both are paused', () => paused().length === 2);
  const status = await gremlins(['status', '--json', '--cluster', partly]);
  t.match(
    JSON.parse(status.stdout)
      .map(({ node, effect }) => `${node} ${effect}`)
      .sort(),
    ['n1 pause', 'n3 pause'],
  );
  t.match(status, {
    exitCode: 3,
    stderr: /^(?=.*error: gone .* unreachable)(?=.*error: lost .* unreachable)/s,
  });

  t.match(await gremlins(['heal', '--cluster', file]), { exitCode: 0, stdout: /n\d: healed: pause sleep/ });
  t.same(paused(), []);
  await ended;
  t.match(await gremlins(['halt', '--cluster', partly]), {
    exitCode: 3,
    stdout: /n3: injection is halted/,
    stderr: /gone/,
  });
  await t.rejects(nodes.on('n2', 'blink')(), { name: 'SkipError', message: /^n2: injection is halted/ });
  t.match(
    (await gremlins(['status', '--cluster', file])).stdout,
    'n2: nothing is in force\nn2: injection is halted',
  );
  t.match(await gremlins(['resume', '--cluster', file]), {
    exitCode: 0,
    stdout: /n3: injection is allowed again/,
  });
  t.same(await pausedBy(nodes.on('n2', 'pause')), ['n2']);
});

await t.test('a mistake in the cluster file names its line', async (t) => {
  const bad = join(scratch(), 'bad.yaml');
  writeFileSync(bad, 'n1: https://10.77.0.1:12321\nn2: 10.77.0.2:12321\n');
  t.match(await gremlins(['heal', '--cluster', bad]), {
    exitCode: 2,
    stderr: /bad.yaml:2: n2.*expected a URL/,
  });
  writeFileSync(bad, listing().replace('version: 1', 'version: 2'));
  await t.rejects(loadCluster(bad), /bad.yaml:1: version/);
});

await t.test('mistakes are reported where the fault is made', async (t) => {
  const two = cluster({ a: 'http://10.77.0.1:1', b: 'http://10.77.0.2:1' });
  t.throws(() => cluster({}), /expected 1 to 250 nodes/);
  t.throws(() => cluster({ all: urls.n1 }), /other than one, minority/);
  t.throws(() => cluster({ a: urls.n1, b: `${urls.n1}/` }), /other than that of a/);
  t.throws(() => cluster({ a: 'https://me:sesame@10.77.0.1' }), {
    message: /^(?!.*sesame).*no user, password/,
  });
  t.throws(() => cluster(urls, { tokenfile: 'x' }), /Did you mean tokenFile/);
  t.throws(() => nodes.on('majorty', 'pause'), /Did you mean majority/);
  t.throws(() => nodes.on('n1', () => {}), /expected the name of a fault/);
  t.throws(() => two.on('minority', 'pause'), /2 nodes have no minority/);
  t.throws(() => two.partition(partitions.bridge, 1), /at least 3/);
  t.throws(() => nodes.isolate('all', 1), /leaves every node able to reach every other/);
  t.throws(() => nodes.partition({ n1: ['n1'] }, 1), /cut off from itself/);
});

await t.test('a node that is killed in a fault is named, and heals', async (t) => {
  const kill = (ctx) => {
    daemons[1].daemon.kill('SIGKILL');
    return ctx.sleep(600);
  };
  await t.rejects(metafaults.during(nodes.on('all', 'pause'), kill)(), /gremlins stopped on n2/);
  await healed();
});

await t.test("a node's failed undo makes the conductor exit 3", async (t) => {
  const mine = conductor("export const stuck = nodes.on('n1', 'stuck');");
  t.match(await gremlins(['-m', mine, '-f', 'stuck']), { exitCode: 3, stderr: /n1: could not undo/ });
});
