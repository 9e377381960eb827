import t from 'tap';
import { enterLab } from '../helpers/lab.ts';
import { exerciseEnsemble, SYSTEMS } from './ensembles.ts';

enterLab(3);
t.setTimeout(3_600_000);
for (const name of process.env.ENSEMBLE?.split(',') ?? Object.keys(SYSTEMS))
  for (const asUnit of [false, true])
    await t.test(`${name}, started ${asUnit ? 'by systemd' : 'by hand'}`, (t) =>
      exerciseEnsemble(t, name, asUnit),
    );
