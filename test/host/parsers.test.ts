import fc from 'fast-check';
import t from 'tap';
import { validate } from '../../src/core/validate.ts';
import { signalSchema } from '../../src/host/daemons/signals.ts';
import { parseSockets } from '../../src/host/network/sockets.ts';
import { parseStat } from '../../src/host/proc.ts';
import { mainIn } from '../../src/host/processes/names.ts';
import { targetsSchema } from '../../src/host/processes/target.ts';
import { printable } from '../../src/run/log.ts';

t.test('a process cannot forge its state or start time through its name', async (t) => {
  const name = fc.string({ unit: fc.constantFrom(...'() \nSZ1a'), maxLength: 15 });
  const property = fc.property(name, (comm) => {
    const found = parseStat(`12 (${comm}) S 1 12 13 0 -1 4194560 0 0 0 0 0 0 0 0 20 0 3 0 777 0 0\n`);
    return (
      found.comm === comm &&
      found.state === 'S' &&
      found.parent === 1 &&
      found.session === 13 &&
      found.start === 777
    );
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1 }));
});

t.test('a log line holds no control character, whatever went in', async (t) => {
  const property = fc.property(fc.string({ unit: 'binary' }), (text) => !/\p{Cc}/u.test(printable(text)));
  t.doesNotThrow(() => fc.assert(property, { seed: 1 }));
});

t.test("a JVM's main class follows its options", async (t) => {
  const main = (line) => mainIn(line.split(' '));
  t.equal(main('java -Xmx1g -cp lib/a.jar:b -Dx=y org.a.Main start'), 'org.a.Main');
  t.equal(main('java --add-opens java.base/java.lang=ALL-UNNAMED -jar app.jar Other'), 'app.jar');
  t.equal(main('java -p mods -m app/org.a.Main'), 'app/org.a.Main');
  t.equal(main('java @options Argument'), undefined);
});

t.test('only listening sockets count, and an IPv4 address in an IPv6 socket is IPv4', async (t) => {
  const row = (local, state) => `  0: ${local} 00000000:0000 ${state} 0:0 0:0 0 0 0 55 1`;
  const table = [
    row('0100007F:1F90', '0A'),
    row('0100007F:1F91', '01'),
    row('0000000000000000FFFF00000100007F:0050', '0A'),
  ];
  t.same(
    parseSockets('tcp', table.join('\n'), 'listeners').map(({ address, port }) => `${address} ${port}`),
    ['127.0.0.1 8080', '127.0.0.1 80'],
  );
});

t.test('signals go by name or number, but not one that would leave the process frozen', async (t) => {
  for (const signal of ['SIGKILL', 'kill', 9, '9']) t.equal(signalSchema.parse(signal), 9);
  for (const signal of ['SIGSTOP', 'SIGCONT', 0, -9, 99, 'SIGKIL', undefined])
    t.notOk(signalSchema.safeParse(signal).success);
});

t.test('an empty selector is refused, and never means every process', async (t) => {
  const empty = [
    [],
    [{}],
    [''],
    [{ name: '' }],
    [{ name: undefined }],
    [{ args: ' ' }],
    [{ args: /(?:)/ }],
    [{ choose: 'all' }],
    [{ pid: 0 }],
    [{ pid: -1 }],
    undefined,
  ];
  for (const targets of empty)
    t.throws(() => validate('targets', targetsSchema, targets), { name: 'InputError' });
  t.throws(
    () => validate('targets', targetsSchema, [{ name: 'a', arg: 'b' }]),
    /unknown key 'arg'. Did you mean args\?/,
  );
  t.throws(
    () => validate('targets', targetsSchema, [{ name: 'a', start: 'a -b' }]),
    /start: expected an argument array/,
  );
});
