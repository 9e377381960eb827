import { join } from 'node:path';
import { chromium } from 'playwright-core';
import t from 'tap';
import { findTool } from '../../src/host/commands/tools.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';
import { faultEvents, writeTrace } from '../helpers/traces.ts';

enterLab();
const newFile = (name) => join(scratch(), name);
const browser = await chromium.launch({ executablePath: findTool('chromium') });
t.teardown(() => browser.close());

const MARKUP = '</script><img src=x onerror="document.title=1"><!--';
const probe = (at, ok) => ({ at, path: 'p', type: 'probe', probe: 'reads', ok, latency: 0.01 });
const first = writeTrace(newFile('one.jsonl'), [
  probe(1, true),
  ...faultEvents({ at: 2, duration: 3, name: MARKUP, label: `${MARKUP} (pid 1)` }),
  ...[probe(4, false), probe(6, false), probe(7.5, true)],
  { at: 8, path: '', type: 'log', level: 'warn', message: `${MARKUP}\u001b[2J` },
  { at: 20, path: '', type: 'check', command: './verify', verdict: 'failed', took: 1, output: MARKUP },
  { at: 20, path: '', type: 'finish', status: 1, error: `lost ${MARKUP}` },
]);
const second = writeTrace(
  newFile('two.jsonl'),
  [
    ...faultEvents({ at: 1, duration: 2, path: 'gate/nap', name: 'nap' }),
    { at: 3.25, path: 'gate', type: 'recovered', probe: 'up', after: 0.25 },
    { at: 4, path: '', type: 'finish', status: 0 },
  ],
  { host: 'db2', run: 'other', startedAt: '2026-03-01T10:00:10.000Z' },
);

async function open(t, traces, colorScheme = 'light') {
  const out = newFile('report.html');
  await gremlins(['report', ...traces, '--out', out], { reject: true });
  const page = await browser.newPage({ colorScheme, offline: true });
  const problems = [];
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('console', (message) => problems.push(message.text()));
  page.on('request', (request) => request.url().endsWith('report.html') || problems.push(request.url()));
  await page.goto(`file://${out}`);
  t.same(problems, [], 'it loads nothing else, and without an error');
  return page;
}

const rowsOf = (page, id) =>
  page.$$eval(`#${id} tbody tr`, (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

async function dragAcross(page, from, to) {
  const { x, y, width, height } = await page.locator('#lanes .u-over').boundingBox();
  await page.mouse.move(x + width * from, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + width * to, y + height / 2, { steps: 3 });
  await page.mouse.up();
}

await t.test('the page merges two nodes, zooms, and keeps markup as text', async (t) => {
  const page = await open(t, [first, second]);
  t.equal(await page.textContent('h1'), 'Failed');
  t.match(await page.textContent('.verdict'), `db1: lost ${MARKUP}`);
  t.same(await rowsOf(page, 'faults'), [
    ['00:02', MARKUP, `pause ${MARKUP} (pid 1)`, '3s', '2.5s', 'ok'],
    ['00:11', 'nap', 'pause db (pid 5)', '2s', '250ms', 'ok'],
  ]);
  t.match((await rowsOf(page, 'log'))[0][2], MARKUP);
  t.equal(await page.locator('img').count(), 0);
  t.match(await page.textContent('main'), `gremlins replay ${first} --check ./verify`);

  // Three lanes: one for each node's target, and the probe's. The second has its bar from 11 s to 13 s of 20.
  const { x, y, width, height } = await page.locator('#lanes .u-over').boundingBox();
  const pixelAt = (seconds) =>
    page.$eval(
      '#lanes canvas',
      (canvas, [left, top]) => {
        const box = canvas.getBoundingClientRect();
        return [...canvas.getContext('2d').getImageData(left - box.x, top - box.y, 1, 1).data];
      },
      [x + (width * seconds) / 20, y + height / 2 + 3],
    );
  t.same([(await pixelAt(12.3))[3], (await pixelAt(14.3))[3]], [255, 0]);
  await page.mouse.move(x + width * 0.6, y + height / 2);
  t.match(await page.textContent('#pointed'), '00:11 to 00:13, nap');

  await dragAcross(page, 0.5, 0.7);
  t.same(
    (await rowsOf(page, 'faults')).map((row) => row[1]),
    ['nap'],
  );
  await page.click('#reset');
  t.equal((await rowsOf(page, 'faults')).length, 2);

  const colours = () =>
    page.$eval(
      'body',
      (body) => `${getComputedStyle(body).color} on ${getComputedStyle(body).backgroundColor}`,
    );
  t.equal(await colours(), 'rgb(28, 33, 40) on rgb(255, 255, 255)');
  await page.emulateMedia({ colorScheme: 'dark' });
  t.equal(await colours(), 'rgb(228, 233, 239) on rgb(18, 22, 28)');
});

await t.test('100,000 events make a small document, in which any fault can be reached', async (t) => {
  const events = Array.from({ length: 10_000 }, (_, count) => [
    ...faultEvents({ at: count * 6, duration: 2, label: `db${count % 5} (pid 9)` }),
    ...[0, 1, 2, 3, 4, 5].map((offset) => probe(count * 6 + offset, offset !== 1)),
  ]);
  const page = await open(t, [writeTrace(newFile('long.jsonl'), events.flat())]);
  t.equal(await page.textContent('h1'), 'No verdict');
  t.ok((await page.locator('*').count()) < 2000);
  await page.click('#faults button:text("Last")');
  t.equal((await rowsOf(page, 'faults')).at(-1)[0], '16:39:54');
  await page.evaluate(() => scrollTo(0, 0));
  await dragAcross(page, 0.5, 0.51);
  t.match((await rowsOf(page, 'faults'))[0][0], /^8:[12]/);
});

await t.test('without --out it prints a summary, which cannot steer the terminal', async (t) => {
  const { stdout, exitCode } = await gremlins(['report', first, second, first]);
  t.equal(exitCode, 0);
  t.match(stdout, /^Failed\n {2}db1: lost/);
  t.match(stdout, /faults: 2 run, 0 skipped, 0 failed/);
  t.match(stdout, /nap +1 run +recovered within 250ms +db/);
  t.match(stdout, /probe db1: reads: 2 of 4 tries failed, longest outage 3.5s/);
  const escaping = writeTrace(newFile('escape.jsonl'), faultEvents({ name: 'a\u001b[2J' }));
  t.match((await gremlins(['report', escaping])).stdout, 'a\\u001b[2J');
  t.match(await gremlins(['report', first, '--out', first]), { exitCode: 2, stderr: /would overwrite/ });
});
