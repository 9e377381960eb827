import t from 'tap';
import { enterLab } from '../helpers/lab.ts';
import { exerciseEtcd } from './etcd.ts';

enterLab(3);
await t.test("the etcd profile's faults, at their full length, lose no acknowledged write", (t) =>
  exerciseEtcd(t, 600),
);
