import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { parse } from 'yaml';
import * as z from 'zod';
import { jsonSchemas } from '../../scripts/write-schemas.ts';
import { loadPlan } from '../../src/explore/config/plan.ts';
import { ROOT } from '../helpers/lab.ts';

const BASE = 'nodes:\n  count: 3\n  start: [node, replica.js, "{id}", {port}, 5]\nprotocol: JSONL\n';
const load = (t, text) => loadPlan(join(t.testdir({ 'c.yml': text }), 'c.yml'));
const published = (name) => JSON.parse(readFileSync(join(ROOT, 'schemas', name), 'utf8'));

t.test('a config is read as people type it', async (t) => {
  const { system, faults } = await load(
    t,
    `${BASE}clients:\nfaults:\n  - { for: Each-Node, do: CRASH, times: "1" }\n`,
  );
  t.same(system.nodes.start, ['node', 'replica.js', '{id}', '{port}', '5']);
  t.match(faults, [{ name: 'faults[0] (crash)', for: 'each-node', times: 1 }]);
});

for (const [text, message] of [
  [
    `${BASE}faults:\n  - do: dorp\n`,
    /c.yml:6: faults\[0\].do: expected a behaviour \(Did you mean drop\?\), got 'dorp'/,
  ],
  [
    `${BASE}faults:\n  - do: delay\n`,
    /c.yml:6: faults\[0\].do: expected a value with it, as in \{ delay: ... \}/,
  ],
  [
    `${BASE}faults:\n  - do:\n      - drop\n      - delay: 50\n`,
    /c.yml:8: faults\[0\].do\[1\].delay: expected a time with its unit/,
  ],
  [
    `${BASE}faults:\n  - do: drop\n    when:\n      and:\n        - fron: 0\n`,
    /c.yml:9: faults\[0\].when.and\[0\]: unknown key 'fron'. Did you mean from\?/,
  ],
  [
    `${BASE}faults:\n  - when: { field: round }\n    do: drop\n`,
    /c.yml:6: faults\[0\].when: expected one of equals/,
  ],
  [`${BASE}faults:\n  - when: { from: 0 }\n`, /c.yml:6: faults\[0\].do: expected a behaviour/],
  [
    `${BASE}faults:\n  - do: { crash: 3 }\n`,
    /c.yml:6: faults\[0\].do: expected one of the nodes 0, 1, 2, got 3/,
  ],
  [`${BASE}faults:\n  - do: { fault: pauseDaemon }\n`, /c.yml:6: .*Did you mean pauseDaemons/],
  [
    `${BASE}scheduler: { type: fair }\n`,
    /c.yml:5: scheduler.type: expected one of random, pct, or the path of a module/,
  ],
  [`${BASE}scheduler:\n  type: ./none.ts\n`, /c.yml:6: scheduler.type: cannot find the module/],
  [`${BASE}check: node check.js\n`, /c.yml:5: check: expected a command as a list/],
  [`${BASE}check: [no-such-program]\n`, /c.yml:5: check: there is no program 'no-such-program'/],
  [
    `${BASE}clients:\n  - [node, "{port}"]\n`,
    /c.yml:6: clients\[0\]\[1\]: expected only the placeholders \{ports\} \{dir\} \{id\} here, got '\{port\}'/,
  ],
  [BASE.replace('{id}', '{perrs}'), /c.yml:3: nodes.start\[2\]: .*got '\{perrs\}'/],
  [BASE.replace('3', '0'), /c.yml:2: nodes.count: expected a number of nodes from 1 to 64, got 0/],
  [`${BASE}faults:\n${'  - do: drop\n'.repeat(1001)}`, /c.yml:5: faults: expected at most 1000 entries/],
  [`version: 2\n${BASE}`, /c.yml:1: version/],
])
  t.test(`${message.source.slice(0, 40)}`, (t) => t.rejects(load(t, text), { name: 'InputError', message }));

t.test('the published schemas are current, take the examples and refuse mistakes', async (t) => {
  for (const [name, schema] of Object.entries(jsonSchemas()))
    t.same(published(name), schema, `${name}: run scripts/write-schemas.ts`);
  const schema = z.fromJSONSchema(published('explore.schema.json'));
  for (const folder of ['register', 'etcd-raft'].map((name) => join(ROOT, 'examples', name))) {
    for (const name of readdirSync(folder).filter((each) => each.endsWith('.yml')))
      t.ok(schema.safeParse(parse(readFileSync(join(folder, name), 'utf8'))).success, name);
  }
  const takes = (fault) =>
    schema.safeParse({ nodes: { count: 1, start: ['a'] }, protocol: 'resp', faults: [fault] }).success;
  t.same(
    [
      { do: 'drop', when: { not: { to: [1] } } },
      { do: 'dorp' },
      { do: 'drop', when: { not: { too: 1 } } },
    ].map(takes),
    [true, false, false],
  );
  t.ok(
    z.fromJSONSchema(published('rules.schema.json')).safeParse({ faults: [{ do: { latency: '1s' } }] })
      .success,
  );
});
