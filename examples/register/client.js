// Asks one replica to write a value.
//
// Usage: client.js PORTS REPLICA VALUE
const { connect } = require('node:net');

const [, , ports, replica, value] = process.argv;

connect(Number(ports.split(',')[replica]), '127.0.0.1')
  .on('error', (error) => {
    console.error(`replica ${replica} is down: ${error.code}`);
    process.exitCode = 1;
  })
  .resume()
  .write(`${JSON.stringify({ type: 'write', value })}\n`);
