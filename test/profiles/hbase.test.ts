import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { fault, gremlins, hold, readTrace } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { reaches } from '../helpers/network.ts';
import { isolateJvms, isRunning, isStopped, pidsMatching, run, start } from '../helpers/processes.ts';

enterLab();
await isolateJvms();

// Real JVMs under HBase's and Hadoop's class names, which echo on the port that they are given.
const home = scratch();
const CLASSES = [
  'org.apache.hadoop.hbase.regionserver.HRegionServer',
  'org.apache.hadoop.hdfs.server.datanode.DataNode',
];
const sources = CLASSES.map((name) => {
  const [, space, simple] = name.match(/(.*)\.(\w+)/);
  const body = `var server = new java.net.ServerSocket(Integer.parseInt(values[0]));
    while (true) try (var client = server.accept()) { client.getOutputStream().write(client.getInputStream().read()); } catch (Exception e) {}`;
  writeFileSync(
    join(home, `${simple}.java`),
    `package ${space}; public class ${simple} { public static void main(String[] values) throws Exception { ${body} } }`,
  );
  return join(home, `${simple}.java`);
});
await run(['javac', '-d', home, ...sources]);
writeFileSync(join(home, 'options'), `-Xmx32m -cp ${home} ${CLASSES[1]}`);
const regionServer = ['java', '-Xmx32m', '-Dproc=DataNode', '-cp', home, CLASSES[0], '7200'];
const regionServers = () => pidsMatching(/^java .*HRegionServer/);
start(t, regionServer);
const dataNode = start(t, ['java', `@${home}/options`, '7201']);
for (const port of [7200, 7201]) await reaches(0, '127.0.0.1', port, 60);

const hbase = (name) => ['-m', 'gremlins.profiles.hbase', '-f', `hbase.${name}`];
async function interrupt({ running }) {
  running.kill('SIGINT');
  return running;
}

await t.test('rs_pause and dn_pause find each JVM by its main class, also behind an @argfile', async (t) => {
  for (const [name, hit, spared, seconds] of [
    ['rs_pause', regionServers()[0], dataNode, 62],
    ['dn_pause', dataNode, regionServers()[0], 20],
  ]) {
    const held = await hold(t, hbase(name));
    t.same([isStopped(hit), isRunning(spared)], [true, true]);
    t.equal(readTrace(await interrupt(held)).events.find(({ type }) => type === 'applied').duration, seconds);
    t.ok(isRunning(hit));
  }
  t.match(await gremlins(fault('pauseDaemons', [CLASSES[1]], 0)), { exitCode: 0 }, 'the full name works too');
});

await t.test('rs_drop_inbound_packets cuts its port', async (t) => {
  const held = await hold(t, hbase('rs_drop_inbound_packets'));
  t.notOk(await reaches(0, '127.0.0.1', 7200, 0.5));
  await interrupt(held);
  t.ok(await reaches(0, '127.0.0.1', 7200));
});

await t.test("a kill relaunches the JVM, or uses HBASE_HOME's script", async (t) => {
  const [before] = regionServers();
  t.equal((await gremlins(hbase('rs_kill_short'))).exitCode, 0);
  t.notSame(regionServers(), [before]);
  t.ok(await reaches(0, '127.0.0.1', 7200));

  mkdirSync(join(home, 'bin'));
  writeFileSync(
    join(home, 'bin/hbase-daemon.sh'),
    `#!/bin/sh\necho "$@" >>${home}/called\nnohup ${regionServer.join(' ')} &\n`,
    { mode: 0o755 },
  );
  await interrupt(await hold(t, hbase('rs_kill_long'), { env: { HBASE_HOME: home } }));
  t.equal(readFileSync(join(home, 'called'), 'utf8'), 'start regionserver\n');
  t.equal(regionServers().length, 1);
});

await t.test("each release's own script starts a DataNode, and Accumulo", async (t) => {
  const install = (files) => {
    const folder = scratch();
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(join(folder, path, '..'), { recursive: true });
      writeFileSync(join(folder, path), `#!/bin/sh\n${text}`, { mode: 0o755 });
    }
    return folder;
  };
  const hadoop = async (...paths) => {
    const env = { HADOOP_HOME: install(Object.fromEntries(paths.map((path) => [path, '']))) };
    return (await gremlins([...hbase('dn_kill_short'), '--dry-run'], { env })).stdout;
  };
  t.match(await hadoop('bin/hadoop-daemon.sh'), '/bin/hadoop-daemon.sh start datanode');
  t.match(await hadoop('sbin/hadoop-daemon.sh', 'bin/hdfs'), '/sbin/hadoop-daemon.sh start datanode');
  t.match(
    await hadoop('sbin/hadoop-daemon.sh', 'bin/hdfs', 'libexec/hadoop-functions.sh'),
    '/bin/hdfs --daemon start datanode',
  );
  for (const [script, command] of [
    ['  start-here)', 'start-here'],
    ['  start)', 'start --local'],
  ]) {
    const env = {
      ACCUMULO_HOME: install({ 'bin/accumulo-cluster': script }),
      ACCUMULO_USER: 'nobody',
      GREMLINS_BASTION_HOST: '10.77.0.1',
    };
    t.match((await gremlins(['-p', 'accumulo', '--dry-run'], { env })).stdout, `accumulo-cluster ${command}`);
  }
});

await t.test('the profile has its weights, and starts without a warning', async (t) => {
  const values = ['-m', 'gremlins.profiles.hbase', '-p', 'hbase.profile'];
  const { stdout } = await gremlins([...values, '--dry-run']);
  t.match(stdout, /after every 45s/);
  t.same(
    [...stdout.matchAll(/(\w+) \(([\d.]+)% .* for (\w+)$/gm)].map(
      ([, name, share, time]) => `${name} ${Math.round(share * 0.23)} ${time}`,
    ),
    [
      'rs_kill_long 5 100s',
      'dn_kill_long 1 100s',
      'rs_kill_short 5 3s',
      'dn_kill_short 1 3s',
      'rs_pause 10 62s',
      'dn_pause 1 20s',
    ],
  );
  const { exitCode, stderr } = await gremlins([...values, '--for', '500ms']);
  t.equal(exitCode, 125, 'no fault comes so soon');
  t.notMatch(stderr, /warning: (?!no verdict)/);
});

await t.test("accumulo's cut is followed by start-here.sh, as its user", async (t) => {
  const accumulo = scratch(0o777);
  mkdirSync(join(accumulo, 'bin'));
  writeFileSync(join(accumulo, 'bin/start-here.sh'), `#!/bin/sh\nid -un >${accumulo}/ran\n`, { mode: 0o755 });
  const env = { ACCUMULO_HOME: accumulo, ACCUMULO_USER: 'nobody', GREMLINS_BASTION_HOST: '10.77.0.1' };
  await interrupt(await hold(t, ['-m', 'accumulo', '-f', 'fail_node_transient'], { env }));
  t.equal(readFileSync(join(accumulo, 'ran'), 'utf8'), 'nobody\n');
  t.match(
    (await gremlins(['-p', 'accumulo', '--dry-run'], { env })).stdout,
    /every 60s.*33%.*long \(25%.* for 5m.*short \(25%.* for 45s.*transient \(50%.* for 10s/s,
  );
  const running = gremlins(['-p', 'accumulo']);
  await running.logged(/warning/);
  t.match((await interrupt({ running })).stderr, /warning: fail_node_long.*no bastion/);
});
