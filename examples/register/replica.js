// One replica of a register. A write asks a majority for the newest round, and then stores its value on a
// majority under the next. There are no timers and no random numbers, so every run replays exactly.
//
// Usage: replica.js ID PORT PEERS FOLDER [BUG]
const { appendFileSync, existsSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const { connect, createServer } = require('node:net');

const [, , idText, port, peerList, folder, bug] = process.argv;
const id = Number(idText);
const peers = peerList.split(',');
const majority = Math.floor(peers.length / 2) + 1;
const file = `${folder}/replica-${id}.json`;

let held = existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : { round: 0, writer: 0, value: null };
/** The writes that this replica is leading, by their value. */
const writes = new Map();
/** The value in each writer's last query. */
const announced = new Map();
const links = new Map();

const handlers = {
  write({ value }, socket) {
    writes.set(value, { round: held.round, answered: new Set([id]), stored: undefined });
    broadcast({ type: 'query', value });
    socket.end();
  },

  read(_message, socket) {
    socket.end(JSON.stringify(held));
  },

  query({ from, value }) {
    // BUG crash: the disk catches up only when the next write begins.
    if (bug === 'crash') save();
    announced.set(from, value);
    send(from, { type: 'newest', round: held.round, value });
  },

  newest({ from, round, value }) {
    const write = writes.get(value);
    if (!write || write.stored) return;
    write.round = Math.max(write.round, round);
    if (write.answered.add(from).size < majority) return;
    write.version = { round: Math.max(write.round, held.round) + 1, writer: id, value };
    write.stored = new Set([id]);
    keep(write.version);
    broadcast({ type: 'store', ...write.version });
  },

  store({ from, round, writer, value }) {
    // BUG drop: the value is taken from the query, which is trusted to have arrived.
    keep({ round, writer, value: bug === 'drop' ? announced.get(from) : value });
    send(from, { type: 'stored', round, value });
  },

  stored({ from, value }) {
    const write = writes.get(value);
    if (!write?.stored || write.stored.add(from).size < majority) return;
    writes.delete(value);
    appendFileSync(`${folder}/acknowledged.jsonl`, `${JSON.stringify(write.version)}\n`);
  },
};

function keep(version) {
  const isNewer = (version.round - held.round || version.writer - held.writer) > 0;
  // BUG reorder: whatever arrives last is taken to be the newest.
  if (!isNewer && bug !== 'reorder') return;
  held = version;
  if (bug !== 'crash') save();
}

function save() {
  writeFileSync(`${file}.new`, JSON.stringify(held));
  renameSync(`${file}.new`, file);
}

function broadcast(message) {
  for (const to of peers.keys()) if (to !== id) send(to, message);
}

function send(to, message) {
  if (!links.get(to)?.writable) {
    const [host, peerPort] = peers[to].split(':');
    links.set(
      to,
      connect({ host, port: peerPort, noDelay: true })
        .on('error', () => {})
        .resume(),
    );
  }
  links.get(to).write(`${JSON.stringify({ ...message, from: id })}\n`);
}

createServer((socket) => {
  let rest = '';
  socket.on('error', () => {});
  socket.on('data', (chunk) => {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop();
    for (const line of lines) {
      console.log(line);
      const message = JSON.parse(line);
      handlers[message.type](message, socket);
    }
  });
}).listen(Number(port), '127.0.0.1');
