// One node of the demo's store: node store.js FOLDER MODE OWN_PORT PEER_PORT...
// Any node takes a write. It appends it to its log, and acknowledges it once a second node has too.
import { appendFileSync, existsSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { ask } from './ask.ts';

const [folder = '', mode, port, ...peers] = process.argv.slice(2);
const log = join(folder, `${port}.log`);
const batch: string[] = [];

async function write(value: string): Promise<void> {
  appendFileSync(log, `${value}\n`);
  await Promise.any(peers.map((peer) => ask(Number(peer), `/copy/${value}`)));
}

async function serve(action?: string, value = ''): Promise<string> {
  if (action === 'copy') appendFileSync(log, `${value}\n`);
  // The planted bug: the write is acknowledged while it is only in memory.
  else if (action === 'write' && mode === 'buggy') batch.push(value);
  else if (action === 'write') await write(value);
  else return `${existsSync(log) ? readFileSync(log, 'utf8') : ''}${batch.join('\n')}`;
  return '';
}

createServer((request, response) => {
  const [, action, value] = request.url?.match(/^\/(write|copy)\/(\d+)$/) ?? [];
  serve(action, value).then(
    (text) => response.end(text),
    () => response.writeHead(503).end(),
  );
}).listen(Number(port), '127.0.0.1');

setInterval(() => {
  // The watchdog may start a node again after a demo that was killed has gone.
  if (!existsSync(folder)) process.exit();
  for (const value of batch.splice(0)) write(value).catch(() => {});
}, 900);
