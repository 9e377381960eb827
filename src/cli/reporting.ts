import { InputError } from '../core/errors.ts';
import { readHeader } from '../trace/read.ts';
import { checkOutput, saveFile } from '../trace/save.ts';
import { summarize } from '../trace/summarize.ts';
import { counted, describeGroup, describeProbe, describeRun, headlineOf } from '../trace/wording.ts';
import { openLog, print, table } from './output.ts';

export async function reportTraces(files: string[], options: { out?: string }): Promise<number> {
  const { out } = options;
  const explored = files.filter((file) => readHeader(file).kind === 'explore');
  if (out?.endsWith('.jsonl') && !files.includes(out))
    throw new InputError(`--out ${out}: expected the name of a page, such as report.html`);
  if (out !== undefined) checkOutput('--out', out, 'page', files);
  if (explored[0] !== undefined) {
    if (files.length > 1)
      throw new InputError(
        `${explored[0]} is a schedule of messages, which has no timeline to merge. Report it alone`,
      );
    return (await import('../explore/traces.ts')).reportExploration(explored[0], options);
  }

  const { warn } = openLog({ timed: false });
  if (out !== undefined) {
    const { renderReport } = await import('../trace/report.ts');
    saveFile(out, renderReport(files, warn));
    print(`report: ${out}`);
    return 0;
  }
  const { runs, groups, probes } = summarize(files, warn);
  const { title, reasons } = headlineOf(runs);
  print(
    title,
    ...reasons.map((reason) => `  ${reason}`),
    ...runs.flatMap((run) => [
      describeRun(run),
      ...(run.check?.output.trim() ? run.check.output.trim().split('\n').slice(-10) : []).map(
        (line) => `  | ${line}`,
      ),
    ]),
    counted(groups),
    ...table(
      [...groups].map(([name, group]) => [name, ...describeGroup(group)]),
      '  ',
    ),
    ...[...probes].map(([name, probe]) => `probe ${name}: ${describeProbe(probe)}`),
    ...runs.map(({ replay }) => `replay: ${replay}`),
  );
  return 0;
}
