import t from 'tap';
import { enterLab } from '../helpers/lab.ts';
import { killRuns } from './sigkill.ts';

enterLab();
await t.test('20 runs killed with SIGKILL leave nothing behind', (t) => killRuns(t, 20));
