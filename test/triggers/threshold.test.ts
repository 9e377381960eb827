import { setTimeout } from 'node:timers/promises';
import t from 'tap';
import { triggers } from '../../src/index.ts';
import { latch } from '../../src/triggers/threshold.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { enterLab } from '../helpers/lab.ts';
import { start } from '../helpers/processes.ts';
import { startProfile } from '../helpers/profile.ts';
import { until } from '../helpers/wait.ts';

enterLab();
t.jobs = 4;

function watch(t, level) {
  const readings = [];
  const trigger = triggers.Threshold({ every: '250ms', ...level }, ({ reading }) => readings.push(reading));
  return { readings, ...startProfile(t, trigger) };
}

t.test('it ticks once when the level has been kept, and again only after a fall', async (t) => {
  const ticks = (stay, readings) => {
    const isDue = latch(5, stay, 2);
    return [...readings]
      .map((reading, at) => (reading !== ' ' && isDue(Number(reading), at) ? '^' : '.'))
      .join('');
  };
  t.equal(ticks(0, '1699519'), '.^....^');
  t.equal(ticks(2, '99199999199919'), '.....^.....^..');
  t.equal(ticks(2, '9   999'), '......^', 'a stall is no proof that it stayed');
});

t.test("a process's CPU", async (t) => {
  const pid = start(t, ['sh', '-c', 'while :; do :; done']);
  const { readings } = watch(t, { target: { pid }, cpu: '2%' });
  const idle = watch(t, { target: { pid: start(t, ['sleep', '1000']) }, cpu: 2 });
  await until('it ticks', () => readings.length > 0);
  process.kill(pid, 'SIGSTOP');
  t.ok(readings[0] > 2 && readings[0] < 130, `${readings[0]}% of one core`);
  await until('it ticks again after a rest', async () => {
    process.kill(pid, 'SIGSTOP');
    await setTimeout(800);
    process.kill(pid, 'SIGCONT');
    await setTimeout(400);
    return readings.length > 1;
  });
  t.same(idle.readings, []);
});

t.test("a process's memory, across its restart", async (t) => {
  const hog = () =>
    start(t, [
      process.execPath,
      '-e',
      'const held = Buffer.alloc(2e8, 1); setInterval(() => held, 1e6)',
      'the-hog',
    ]);
  const { readings, logged, events } = watch(t, { target: { args: /the-hog$/ }, memory: '180MB' });
  await logged(/cannot read the memory of .*no process matches/);
  const pid = hog();
  await until('it ticks', () => readings.length > 0);
  t.ok(readings[0] > 1.8e8 && readings[0] < 4e8);
  await setTimeout(600);
  t.equal(readings.length, 1, 'once');
  process.kill(pid, 'SIGKILL');
  await until('it misses the process', () => events.filter(({ level }) => level === 'warn').length === 2);
  hog();
  await until('it ticks for the new one', () => readings.length === 2);
});

t.test("the host's CPU and memory", async (t) => {
  const [cpu, low, high] = [{ cpu: 0.1 }, { memory: '1MB' }, { memory: '100%' }].map((level) =>
    watch(t, level),
  );
  await until('both tick', () => cpu.readings.length > 0 && low.readings.length > 0);
  t.ok(cpu.readings[0] <= 100 && low.readings[0] > 1e6);
  t.same(high.readings, []);
});

t.test('a dry run shows a level that is not whole', async (t) => {
  const { stdout } = await gremlins(['-p', '[triggers.Threshold({ cpu: 0.4 }, () => {})]', '--dry-run']);
  t.match(stdout, 'above 0.4%');
});

t.test('bad input', async (t) => {
  const refuses = (level, message) => t.throws(() => triggers.Threshold(level, () => {}), message);
  refuses({}, /expected either cpu or memory/);
  refuses({ cpu: 5, memory: '1GB' }, /expected either cpu or memory/);
  refuses({ cpu: 150 }, /cpu: expected a percentage above 0 and up to 100/);
  refuses({ memory: 80 }, /memory: expected a size/);
  refuses({ cpu: 5, every: '10ms' }, /every: expected at least 250ms/);
  refuses(undefined, /triggers.Threshold: expected object/);
});
