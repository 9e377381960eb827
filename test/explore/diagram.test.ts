import { join } from 'node:path';
import { chromium } from 'playwright-core';
import t from 'tap';
import { requireTool } from '../../src/host/commands/tools.ts';
import { exploreScript } from '../helpers/explore.ts';
import { gremlins } from '../helpers/gremlins.ts';
import { enterLab, scratch } from '../helpers/lab.ts';

enterLab();

const MARKUP = '</text><img src=x onerror=alert(1)>';

t.test('a failure is drawn as a sequence diagram, in which markup stays text', async (t) => {
  const { failure, out } = await exploreScript(
    [
      [0, 2, { type: MARKUP }],
      [1, 0, { type: 'lost' }],
      [2, 1, { type: 'vote', round: 2 }],
    ],
    {
      check: ['sh', '-c', 'echo "$0"; mkdir $1 2>&-', MARKUP, `${scratch()}/orderly`],
      faults: [
        { when: { type: 'lost' }, do: 'drop' },
        { when: { step: 4 }, do: { crash: 1 } },
      ],
    },
  );
  t.match(
    (await gremlins(['report', failure.trace])).stdout,
    /^Failed: the check[\s\S]* 1 {2}drop \(on lost #1 from 1 to 0\)[\s\S]* 4 {2}crash: 1/,
  );
  const file = join(out, 'report.html');
  await gremlins(['report', failure.trace, '--out', file]);

  const browser = await chromium.launch({ executablePath: requireTool('chromium'), timeout: 0 });
  t.teardown(() => browser.close());
  const page = await browser.newPage();
  page.setDefaultTimeout(0);
  await page.goto(`file://${file}`);
  t.match(await page.textContent('h1'), /^Failed/);
  t.equal(await page.textContent('pre'), MARKUP, 'what the check printed');
  t.equal(await page.locator('img').count(), 0);
  t.match(await page.locator('g.deliver').allTextContents(), [MARKUP, 'vote {round: 2}']);
  const boxes = (selector) =>
    page.$$eval(selector, (all) => all.map((each) => each.getBBox()).map(({ x, width }) => [x, x + width]));
  const [zero, one, two] = (await boxes('.life')).map(([x]) => x);
  t.same(
    await boxes('g.deliver .shaft'),
    [
      [zero, two],
      [one, two],
    ],
    'arrows join their nodes',
  );
  const [[lostEnd, lostStart]] = await boxes('g.lost .shaft');
  t.ok(lostStart === one && lostEnd > zero, 'a dropped message stops short');
  t.same(await boxes('.down'), [[one - 5, one + 5]]);
});
