import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import { SCHEDULERS } from '../../src/explore/schedulers.ts';
import { explore } from '../../src/index.ts';
import { explored } from '../helpers/explore.ts';
import { readTrace } from '../helpers/gremlins.ts';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { pidsMatching, procFile, run } from '../helpers/processes.ts';

enterLab();

const directory = join(ROOT, 'examples/etcd-raft');
const example = parse(readFileSync(join(directory, 'explore.yml'), 'utf8'));
const patient = { idle: 30, wait: 1, drain: 120, check: 120, start: 120 };

/** The established connections in this lab, each with the process that holds it. */
async function connections() {
  const rows = (await run(['ss', '-Htnp', 'state', 'established'])).matchAll(
    /:(\d+) +\S+:(\d+) +users:\(\("[^"]*",pid=(\d+)/g,
  );
  return [...rows]
    .map((row) => row.slice(1).map(Number))
    .map(([port, peerPort, pid]) => ({ port, peerPort, pid }));
}

await t.test(
  'three members run under a rule on the term, and no peer connection bypasses the interceptor',
  async (t) => {
    const seen = { through: 0, direct: [] };
    const look = async () => {
      const members = pidsMatching(/^etcd /);
      const peerPorts = members.map((pid) =>
        Number(procFile(pid, 'cmdline').match(/listen-peer-urls=.*?:(\d+)\0/)[1]),
      );
      const all = await connections();
      for (const { port, peerPort, pid } of all) {
        const other = all.find((each) => each.port === peerPort && each.peerPort === port)?.pid;
        const joinsMembers = members.includes(pid) && members.includes(other) && pid !== other;
        if (joinsMembers || (peerPorts.includes(peerPort) && pid !== process.pid))
          seen.direct.push({ port, peerPort, pid });
        else if (peerPorts.includes(peerPort)) seen.through++;
      }
    };
    const type = async (choices, turn) => {
      if (turn.step % 20 === 0) await look();
      return SCHEDULERS.random(choices, turn);
    };
    const out = scratch();
    const scheduler = { ...example.scheduler, type, iterations: 1, seed: 1, replays: 0 };
    const { failure, faults } = await explore(
      { ...example, scheduler, timeouts: patient },
      { directory, out },
    );
    t.same(failure, undefined, 'every acknowledged write is on every member');
    t.same(seen.direct, []);
    t.ok(seen.through >= 12, `${seen.through} sightings of connections from the interceptor`);

    const events = explored(out);
    const delivered = events.filter((event) => event.type === 'deliver');
    const termsOf = (wanted) =>
      delivered.filter(({ message }) => message.type === wanted).map(({ fields }) => fields.term);
    t.ok(faults['spoil the first election'] >= 2);
    t.ok(Math.min(...termsOf('MsgHeartbeat'), ...termsOf('MsgApp')) >= 3, 'nobody led in term 2');
    t.ok(termsOf('MsgApp').length >= 10);
    const memberOf = new Set(
      delivered.flatMap(({ message, fields }) => [
        `${message.from}=${fields.from}`,
        `${message.to}=${fields.to}`,
      ]),
    );
    t.equal(memberOf.size, 3, "each end's node id goes with one member id");
    t.same(
      events
        .filter(({ level }) => level === 'warn')
        .map(({ message }) => message)
        .filter((text) => /decode|unread/.test(text)),
      [],
    );
  },
);

await t.test('with every message dropped, the members stand for election again and again', async (t) => {
  const out = scratch();
  const config = {
    ...example,
    clients: [],
    check: undefined,
    scheduler: { steps: 24, iterations: 1 },
    timeouts: patient,
    faults: [{ do: 'drop', always: true }],
  };
  await explore(config, { directory, out });
  const dropped = readTrace(join(out, 'trace.jsonl')).events.filter(({ type }) => type === 'fault');
  // One vote that got round the interceptor would have drawn an answer.
  t.same([dropped.length, new Set(dropped.map(({ when }) => when.type))], [24, new Set(['MsgVote'])]);
  t.ok(dropped.some(({ fields }) => fields.term >= 4));
});
