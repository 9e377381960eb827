import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { enterLab, scratch } from '../helpers/lab.ts';
import { isolateJvms, start } from '../helpers/processes.ts';
import { exercise } from './exercise.ts';

enterLab();
await isolateJvms();
const folder = scratch();
writeFileSync(join(folder, 'zoo.cfg'), `dataDir=${folder}\nclientPort=2181\nadmin.enableServer=false\n`);
const main = 'org.apache.zookeeper.server.quorum.QuorumPeerMain';
start(t, [
  'java',
  '-Xmx128m',
  '-XX:TieredStopAtLevel=1',
  '-cp',
  '/usr/share/java/zookeeper.jar',
  main,
  join(folder, 'zoo.cfg'),
]);

function isServing(_index, seconds) {
  const socket = connect({ port: 2181, host: '127.0.0.1', signal: AbortSignal.timeout(seconds * 1000) });
  socket.write('srvr');
  return text(socket).then(
    (answer) => answer.includes('Mode: standalone'),
    () => false,
  );
}

await t.test("the zookeeper profile's faults", (t) => exercise(t, 'zookeeper', { isServing }));
