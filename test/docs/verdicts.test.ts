// A code block that starts with a file's name is saved under it, and each `sh` block is run.
import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { enterLab, ROOT, scratch } from '../helpers/lab.ts';
import { run, SHARED_ROOT } from '../helpers/processes.ts';

enterLab();
const bin = scratch();
symlinkSync(join(SHARED_ROOT, 'bin/gremlins.js'), join(bin, 'gremlins'));

for (const [page, expected] of Object.entries({
  verdicts: /^check: passed$/m,
  replay: /^shrunk from 4 faults .* to 1 fault/m,
  report: /^Passed\n[\s\S]*^report: report.html$/m,
})) {
  await t.test(page, async (t) => {
    const cwd = scratch();
    const text = readFileSync(join(ROOT, `docs/guides/${page}.md`), 'utf8');
    const [[, file, source] = []] = text.matchAll(/^```ts\n\/\/ (\S+)\n(.*?)^```$/gms);
    if (file) writeFileSync(join(cwd, file), source);
    const [, script] = text.match(/^```sh\n(.*?)^```$/ms);
    t.match(
      await run(['bash', '-ec', script], { cwd, env: { PATH: `${bin}:${process.env.PATH}` } }),
      expected,
    );
  });
}
