import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { addressOf } from './lab.ts';
import { firewallRules } from './network.ts';
import { procFile, run, start } from './processes.ts';
import { until } from './wait.ts';

/**
 * Sends datagrams to an echo server, `burst` at a time with a millisecond between, and waits up to `wait`
 * seconds for the answers, or half a second more once `enough` have come. Gives how many were lost, the errors
 * in sending, the order in which the answers came, and their round trips in milliseconds, shortest first.
 */
export async function volley(
  address,
  port,
  { count, burst = 10, size = 16, gap = 1, wait = 10, enough = count },
) {
  const socket = createSocket({ type: address.includes(':') ? 'udp6' : 'udp4', recvBufferSize: 2 ** 22 });
  const [sentAt, times, order, errors] = [[], [], [], []];
  socket.on('message', (message) => {
    order.push(message.readUInt32BE());
    times.push(performance.now() - sentAt[order.at(-1)]);
  });
  await once(socket.bind(), 'listening');
  for (let index = 0; index < count; index++) {
    const message = Buffer.alloc(size);
    message.writeUInt32BE(index);
    sentAt.push(performance.now());
    socket.send(message, port, address, (error) => error && errors.push(error));
    if (index % burst === burst - 1) await setTimeout(gap);
  }
  const end = performance.now() + wait * 1000;
  while (times.length < enough && performance.now() < end) await setTimeout(5);
  if (enough < count) await setTimeout(500);
  socket.close();
  return { lost: count - new Set(order).size, errors, order, times: times.sort((a, b) => a - b) };
}

/** The code with which a connection fails, or undefined if it opens. */
export async function refusal(address, port) {
  const socket = connect(port, address);
  const code = await once(socket, 'connect').then(
    () => undefined,
    (error) => error.code,
  );
  socket.destroy();
  return code;
}

/** A host's rules, devices, qdiscs and loopback settings, as text to compare. */
export async function networkState(host = 0) {
  const script = `nft --stateless list ruleset netdev; nft list tables inet; ip -brief link; tc qdisc
    cat /proc/sys/net/ipv4/conf/lo/{route_localnet,accept_local}`;
  return [await run(['bash', '-ec', script], { host }), ...(await firewallRules(host))].join('\n');
}

let nextPort = 5201;

/** The rate of a TCP stream `out` to a host or `in` from it, as its receiver counts it. */
export async function bitsPerSecond(t, host, direction, seconds = 3) {
  const port = nextPort++;
  const server = start(t, ['iperf3', '--server', '--one-off', '--port', String(port)], { host });
  await until('iperf3 listens', () =>
    procFile(server, 'net/tcp6').includes(`:${port.toString(16).toUpperCase()} `),
  );
  const options = ['--port', String(port), '--time', String(seconds), '--length', '8k', '--json'];
  const report = await run([
    'iperf3',
    '--client',
    addressOf(host),
    ...options,
    ...(direction === 'in' ? ['--reverse'] : []),
  ]);
  return JSON.parse(report).end.sum_received.bits_per_second;
}
