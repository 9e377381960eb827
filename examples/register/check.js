// Fails unless every acknowledged write, or a newer one, is on a majority of the replicas, and no
// replica has another value in its place.
//
// Usage: check.js PORTS FOLDER
const { existsSync, readFileSync } = require('node:fs');
const { connect } = require('node:net');
const { json } = require('node:stream/consumers');

const [, , ports, folder] = process.argv;
const file = `${folder}/acknowledged.jsonl`;
const acknowledged = existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n').map(JSON.parse) : [];

function read(port) {
  const socket = connect(Number(port), '127.0.0.1');
  socket.write('{"type":"read"}\n');
  return json(socket);
}

Promise.all(ports.split(',').map(read)).then((replicas) => {
  for (const { round, writer, value } of acknowledged) {
    const lead = (held) => held.round - round || held.writer - writer;
    const holders = replicas.filter((held) => lead(held) >= 0);
    const agree = replicas.every((held) => lead(held) !== 0 || held.value === value);
    if (agree && holders.length > replicas.length / 2) continue;
    console.error(
      `${value} was acknowledged, but the replicas hold ${replicas.map((held) => `${held.value}`).join(', ')}`,
    );
    process.exitCode = 1;
  }
});
