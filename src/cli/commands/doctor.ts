import type { Command } from 'commander';
import { examineHost } from '../../run/doctor.ts';
import { table } from '../../run/log.ts';
import { print } from '../output.ts';

export function declareDoctor(program: Command): void {
  program
    .command('doctor')
    .description('show what this host can do, and how to supply what is missing')
    .action(async () => {
      const findings = await examineHost();
      print(...table(findings.map(({ ability, ok, detail }) => [ok ? 'yes' : 'no', ability, detail])));
      // What only some faults need is no failure.
      process.exitCode = findings.some(({ ok, essential }) => essential && !ok) ? 1 : 0;
    });
}
