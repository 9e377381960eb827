import t from 'tap';
import { enterLab } from '../helpers/lab.ts';
import { exerciseEnsemble } from './ensembles.ts';

enterLab(3);
await t.test('a ZooKeeper leader comes back as a follower, and zkServer.sh can still stop it', (t) =>
  exerciseEnsemble(t, 'zookeeper', false, ['kill_long']),
);
