import fc from 'fast-check';
import t from 'tap';
import { connectionTest, patternsFor } from '../../src/host/network/flows.ts';

const addresses = ['10.0.0.1', 'fd00::1', '127.0.0.1'];
const REMOTES = {
  '10.0.0.2': ['10.0.0.2', '10.0.0.0/24'],
  '10.0.1.2': [],
  'fd00::2': ['fd00::/64'],
  '127.0.0.1': ['127.0.0.1'],
  // A range that holds this host's address does not mean this host.
  '10.0.0.1': [],
};
const port = fc.integer({ min: 1, max: 4 });
const some = (item) => fc.option(fc.array(item, { minLength: 1, maxLength: 3 }), { nil: undefined });

t.test('a connection is chosen when it passes every narrowing', async (t) => {
  const peer = fc.constantFrom(...Object.values(REMOTES).flat());
  const property = fc.property(
    some(peer),
    some(port),
    fc.constantFrom(...Object.keys(REMOTES)),
    port,
    port,
    (peers, ports, far, near, farPort) => {
      const isLoopback = addresses.includes(far);
      const address = isLoopback ? far : addresses[far.includes(':') ? 1 : 0];
      const socket = {
        protocol: 'tcp' as const,
        address,
        port: near,
        inode: '1',
        remote: { address: far, port: farPort },
      };
      const byPeer = peers
        ? peers.some((each) => REMOTES[far].includes(each))
        : !isLoopback || ports !== undefined;
      const byPort = !ports || ports.includes(near) || (!isLoopback && ports.includes(farPort));
      const chosen = patternsFor({ peers, ports, addresses }).some((pattern) =>
        connectionTest(pattern, addresses)(socket),
      );
      return chosen === (byPeer && byPort);
    },
  );
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 1000 }));
});

t.test('too many rules are refused before any is made', async (t) => {
  const numbers = Array.from({ length: 1000 }, (_, index) => index + 1);
  const peers = numbers.map((number) => `fd00::${number}`);
  t.throws(() => patternsFor({ peers, ports: numbers, addresses }), /over 10000 rules/);
});
