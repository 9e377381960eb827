import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import t from 'tap';
import { faults, triggers } from '../../src/index.ts';
import { ROUTES } from '../../src/nodes/agents/server/openapi.ts';
import { ask, clusterModule, makeCertificate, startDaemon, TOKEN } from '../helpers/cluster.ts';
import { gremlins, hold } from '../helpers/gremlins.ts';
import { addressOf, enterLab, scratch } from '../helpers/lab.ts';
import { firewallRules } from '../helpers/network.ts';
import { isRunning, isStopped, run, start, succeeds } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

enterLab(2);
const [pid, ticked, other] = [1, 2, 3].map(() => start(t, ['sleep', '1000']));
const gate = join(scratch(), 'gate');
const module = clusterModule(
  `
  import { existsSync } from 'node:fs';
  export const brief = faults.pauseDaemons([{ pid: ${pid} }], 1);
  export const long = faults.pauseDaemons([{ pid: ${pid} }], 600);
  export const rs_pause = metafaults.during(long, async (ctx) => {
    while (existsSync('${gate}')) await ctx.sleep(0.01);
  });
  export const absent = faults.pauseDaemons(['no-such-daemon'], 1);
  export const broken = () => { throw new Error('out of luck'); };
  let count = 0;
  export const counted = (ctx) => { ctx.log.info('count ' + ++count); return ctx.sleep(0.1); };
  export const profile = [
    triggers.Periodic(0.3, faults.pauseDaemons([{ pid: ${ticked} }], 600)),
    triggers.WebServerTrigger(12321),
  ];`,
  'hbase.js',
);
const { daemon, url, env, effects } = await startDaemon(t, ['-p', module]);
const BEARER = ['-H', `Authorization: Bearer ${TOKEN}`];

async function curl(...values) {
  const [, body, status] = (await run(['curl', '--silent', '--write-out', '%{http_code}', ...values])).match(
    /^(.*)(\d{3})$/s,
  );
  return { status: Number(status), body: JSON.parse(body) };
}
const begin = (json, options) => ask(`${url}/v1/runs`, { json, ...options });
const cut = (parameters) => ({
  fault: 'cutPeers',
  parameters: { peers: [addressOf(1)], duration: 60, ...parameters },
});

await t.test('one profile runs Periodic and the web trigger, driven by curl', async (t) => {
  t.equal(url, 'http://127.0.0.1:12321');
  await until('Periodic has paused its process', () => isStopped(ticked));
  for (const form of ['-F', '-d']) {
    writeFileSync(gate, '');
    const answer = curl(...BEARER, form, 'fault=hbase.rs_pause', `${url}/`);
    await until('the request has paused the other', () => isStopped(pid));
    rmSync(gate);
    t.match(await answer, { status: 200, body: { fault: 'hbase.rs_pause', state: 'ok' } });
    t.ok(isRunning(pid), 'the answer comes when it has ended');
  }
  const parameters = `parameters={"peers":["${addressOf(1)}"],"duration":"10ms"}`;
  t.match(await curl(...BEARER, '-F', 'fault=cutPeers', '-F', parameters, url), { status: 200 });
  t.notOk(await succeeds(['curl', `http://${addressOf(0)}:12321/`]), 'it listens on loopback alone');
});

await t.test('every route, and every other path, wants the token', async (t) => {
  const unreadable = ['GET /%zz', `GET /v1/runs/${'a'.repeat(200)}`];
  t.match(await ask(`${url}/%zz`), { status: 400, body: { error: /not a valid url/ } });
  for (const route of [
    ...Object.keys(ROUTES),
    ...unreadable,
    'GET /nothing',
    'OPTIONS /',
    `GET /metrics?token=${TOKEN}`,
  ]) {
    const [method, path] = route.split(' ');
    const statuses = [null, `${TOKEN}x`].map(
      async (token) => (await ask(url + path, { method, token })).status,
    );
    t.same(await Promise.all(statuses), [401, 401], route);
  }
  t.match(await curl('-F', 'fault=hbase.long', url), {
    status: 401,
    body: { error: /Authorization: Bearer/ },
  });
  t.ok(isRunning(pid));
});

await t.test('a request can name a fault, and supply nothing else', async (t) => {
  const marker = join(scratch(), 'marker');
  const known = ['absent', 'brief', 'broken', 'counted', 'long', 'rs_pause'].map((name) => `hbase.${name}`);
  for (const fault of [
    'hbase.nope',
    `faults.command({ run: ['touch', '${marker}'] })`,
    'command',
    'pauseDaemons',
    'hbase.profile',
    'constructor',
  ]) {
    const { status, body } = await begin({ fault, wait: true });
    t.same([status, body.known.sort()], [404, ['cutPeers', ...known]], fault);
  }
  const refusals = [
    [{}, /fault: expected the name of a fault/],
    [{ fault: 'long', parameters: { duration: 1 } }, /takes no parameters/],
    [{ fault: 'long', wiat: true }, /Did you mean wait/],
    [{ fault: 'cutPeers' }, /parameters: expected object/],
    [cut({ duration: '11m' }), /duration: expected at most this node's maxDuration, 10m/],
    [cut({ duration: undefined }), /duration: expected a duration/],
    [cut({ cutSsh: true }), /unknown key 'cutSsh'/],
    [cut({ peers: ['10.77.0.1 -j ACCEPT'] }), /peers\[0\]: expected a host name/],
    [{ ...cut({ peers: ['127.0.0.1'] }), wait: true }, /is this host/],
  ];
  for (const [json, error] of refusals)
    t.match(await begin(json), { status: 400, body: { error } }, `${error}`);
  const forms = [
    [['-F', 'fault=long', '-F', 'fault=long'], /field twice/],
    [['-F', `fault=@${module}`], /expected the name of a fault/],
    [['-d', 'fault=cutPeers&parameters={'], /expected JSON/],
    [['-d', '{"fault":"long"}'], /Content-Type: application\/json/],
    [['--json', '{'], /JSON/],
    [['-H', 'Content-Type: multipart/form-data; boundary=x', '-d', 'rubbish'], /not a multipart form/],
  ];
  for (const [form, error] of forms)
    t.match(await curl(...BEARER, ...form, url), { status: 400, body: { error } }, `${error}`);
  t.same([existsSync(marker), isRunning(pid), await firewallRules()], [false, true, []]);
});

await t.test('an oversized body gets 413, in every encoding', async (t) => {
  const large = `fault=${'x'.repeat(70_000)}`;
  const chunked = ['-H', 'Transfer-Encoding: chunked'];
  for (const values of [
    ['-F', large, '-F', large],
    ['-d', large, '-d', large],
    ['--json', large, '--json', large],
    [...chunked, '-F', large, '-F', large],
  ])
    t.match(await curl(...BEARER, ...values, url), { status: 413, body: { error: /over the limit/ } });
});

await t.test('a fault that fails or is skipped gets a 5xx with its cause', async (t) => {
  t.match(await curl(...BEARER, '-F', 'fault=broken', url), { status: 500, body: { error: 'out of luck' } });
  t.match(await curl(...BEARER, '-F', 'fault=absent', url), {
    status: 503,
    body: { error: /no process matches/ },
  });
});

await t.test('start, status and cancel; the same fault does not run twice at once', async (t) => {
  const { status, body } = await begin({ fault: 'long', wait: 'held' });
  t.same([status, body.state, isStopped(pid)], [202, 'holding', true]);
  t.match(await begin({ fault: 'long' }), { status: 409, body: { id: body.id } });
  await daemon.logged(/skipped: hbase.long is still running/);
  t.match((await ask(`${url}/v1/status`)).body, {
    halted: false,
    runs: [{ id: body.id }],
    addresses: [addressOf(0), addressOf(0, 6)],
  });
  const news = ask(`${url}/v1/runs/${body.id}?after=${body.next}&wait=60`);
  t.match(await ask(`${url}/v1/runs/${body.id}`, { method: 'DELETE' }), {
    status: 200,
    body: { state: 'interrupted' },
  });
  t.ok(isRunning(pid) && isStopped(ticked), 'that one alone has ended');
  t.equal((await news).body.events[0].type, 'reverted');
  t.equal((await ask(`${url}/v1/runs/unknown`)).status, 404);
});

await t.test('retries with one idempotency key inject once', async (t) => {
  const retry = (key, fault = 'counted') =>
    begin({ fault, wait: true }, { headers: { 'idempotency-key': key } });
  const answers = [...(await Promise.all([retry('a'), retry('a'), retry('a')])), await retry('a')];
  t.equal(new Set(answers.map(({ status, body }) => `${status} ${body.id}`)).size, 1);
  t.equal((await retry('a', 'long')).status, 422);
  t.match((await retry('b')).text, '"count 2"');
});

await t.test('a caller that disappears leaves nothing past its duration, or its lease', async (t) => {
  const caller = start(t, ['curl', ...BEARER, '-F', 'fault=brief', url]);
  await daemon.logged(/brief: pause sleep/);
  if (isRunning(caller)) process.kill(caller, 'SIGKILL');
  await daemon.logged(/brief: ended/);
  t.ok(isRunning(pid));
  await begin({ ...cut({ duration: 600 }), lease: 0.5 });
  await daemon.logged(/its caller stopped renewing the lease/);
  t.same(await firewallRules(), []);
});

await t.test(
  "heal ends every fault on the host, other triggers' and other runs' too, and the daemon stays",
  async (t) => {
    await begin({ fault: 'long', wait: 'held' });
    const { running } = await hold(t, ['-f', `faults.pauseDaemons([{ pid: ${other} }], 600)`], { env });
    const { status, body } = await ask(`${url}/v1/heal`, { method: 'POST' });
    t.same([status, body.healed.length, isRunning(pid), isRunning(other)], [200, 3, true, true]);
    await running;
    await daemon.logged(/asked to heal.*pauseDaemons: ended.*pauseDaemons: pause/s);

    await ask(`${url}/v1/halt`, { method: 'POST', headers: { 'content-type': 'application/json' } });
    t.match(await begin({ fault: 'long', wait: true }), { status: 503, body: { error: /halted/ } });
    t.equal(effects(), 0);
    t.match((await ask(`${url}/metrics`)).text, /^gremlins_halted 1$/m);
    t.same((await ask(`${url}/v1/resume`, { method: 'POST' })).body, { wasHalted: true });
    await until('Periodic goes on', () => isStopped(ticked));
  },
);

await t.test('events, metrics and the description', async (t) => {
  const follower = await fetch(`${url}/v1/events?follow=true`, {
    headers: { authorization: `Bearer ${TOKEN}` },
  });
  await begin({ fault: 'counted' });
  let text = '';
  for await (const chunk of follower.body) {
    text += Buffer.from(chunk);
    if (text.includes('count 3')) break;
  }
  t.match(text, /count 1.*count 3/s, 'the past, and then what happens');
  const recent = (await ask(`${url}/v1/events`)).text;
  t.ok(
    recent
      .trimEnd()
      .split('\n')
      .every((line) => JSON.parse(line).type) && !recent.includes(TOKEN),
  );

  const metrics = (await ask(`${url}/metrics`)).text;
  t.match(metrics, /^gremlins_faults_total\{fault="broken",outcome="failed"\} 1$/m);
  t.match(metrics, /^gremlins_effects_in_force 1$/m);
  t.match(metrics, /^gremlins_http_requests_total\{status="413"\} 4$/m);
  t.match((await ask(`${url}/v1/faults`)).body.faults.at(-1), {
    name: 'cutPeers',
    parameters: ['peers', 'duration', 'direction'],
  });

  const { paths } = (await ask(`${url}/v1/openapi.json`)).body;
  const described = Object.entries(paths).flatMap(([path, methods]) =>
    Object.keys(methods).map((method) => `${method.toUpperCase()} ${path.replace('{id}', ':id')}`),
  );
  t.same(described.sort(), Object.keys(ROUTES).sort());
});

await t.test('a port in use is named', async (t) => {
  t.match(
    (await gremlins(['-p', 'triggers.WebServerTrigger(12321)'])).stderr,
    /EADDRINUSE.*choose another port/,
  );
});

await t.test(
  'stopping the daemon heals, answers who waits, and is not held up by an idle caller',
  async (t) => {
    const idle = connect(12_321, '127.0.0.1').on('error', () => {});
    idle.write('GET / HT');
    const waiting = begin({ fault: 'long', wait: true });
    await until('it is paused', () => isStopped(pid));
    daemon.kill('SIGTERM');
    t.match((await waiting).body, { state: 'interrupted', error: /stopping/ });
    // A fault that an earlier request asked for has failed, so the run has.
    t.same([(await daemon).exitCode, isRunning(pid)], [1, true]);
    t.match((await daemon).stdout, /^failed: /m);
    idle.destroy();
  },
);

await t.test(
  'off loopback it serves TLS, with a token of its own and the faults that it is given',
  async (t) => {
    const tls = await makeCertificate([addressOf(2)]);
    const mine = clusterModule(`
    export const open = () => {};
    export const closed = () => {};
    const common = { host: '0.0.0.0', tls: ${JSON.stringify(tls)} };
    export const profile = [
      triggers.WebServerTrigger(1, { ...common, faults: ['open'] }),
      triggers.WebServerTrigger(2, { ...common, faults: { own: closed, cut: faults.cutPeers }, maxDuration: 5 }),
    ];`);
    const { state } = await startDaemon(t, ['-p', mine], {
      host: 2,
      env: { GREMLINS_TOKEN: '' },
      ready: /(listening on https.*){2}/s,
    });
    t.equal(statSync(`${state}/token`).mode & 0o777, 0o600);
    const bearer = ['-H', `Authorization: Bearer ${readFileSync(`${state}/token`, 'utf8').trim()}`];
    const post = (port, json) =>
      curl(
        ...bearer,
        '--cacert',
        tls.cert,
        '--json',
        JSON.stringify(json),
        `https://${addressOf(2)}:${port}`,
      );
    t.equal((await post(1, { fault: 'open' })).status, 200);
    t.same((await post(1, cut())).body.known, ['mine.open']);
    t.equal((await post(2, { fault: 'own' })).status, 200);
    t.match((await post(2, { ...cut(), fault: 'cut' })).body.error, /maxDuration, 5s/);
    t.match(
      (await post(2, { ...cut({ peers: [addressOf(0)], duration: 0.01 }), fault: 'cut' })).body.state,
      'ok',
    );
  },
);

await t.test('bad options', async (t) => {
  const refuses = (options, message) => t.throws(() => triggers.WebServerTrigger(1, options), message);
  for (const host of ['0.0.0.0', '::', '10.77.0.254', '127.0.0.1.example'])
    refuses({ host }, /in the clear.*plaintext: true/);
  refuses({ faults: { run: faults.command } }, /only faults.cutPeers/);
  refuses({ tls: { cert: 'a' } }, /tls.key: expected/);
  t.throws(() => triggers.WebServerTrigger('http'), /expected a port/);
  const fails = async (options) =>
    (await gremlins(['-p', `triggers.WebServerTrigger(1, ${options})`])).stderr;
  t.match(
    await fails(`{ tls: { cert: '${module}', key: '${module}' } }`),
    /error: .*expected a PEM certificate/,
  );
  t.match(await fails("{ faults: ['cutpeers'] }"), /error: .*Did you mean cutPeers/);
});
