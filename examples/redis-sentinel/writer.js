// A client as Sentinel's manual describes one: it asks its own host's sentinel for the master, and writes there.
import { once } from 'node:events';
import { connect } from 'node:net';
import { keepWriting } from '../lost-writes/keep-writing.js';

async function ask(host, port, command, signal) {
  const socket = connect({ host, port, signal }).on('error', () => {});
  try {
    socket.write(`${command}\r\n`);
    return String(await once(socket, 'data'));
  } finally {
    socket.destroy();
  }
}

await keepWriting(async (value, signal) => {
  const answer = await ask('127.0.0.1', 26379, 'SENTINEL get-master-addr-by-name example', signal);
  const [master] = answer.match(/10\.77\.0\.\d+/);
  return (await ask(master, 6379, `SADD writes ${value}`, signal)) === ':1\r\n';
});
