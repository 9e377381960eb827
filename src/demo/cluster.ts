import { once } from 'node:events';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { execa } from 'execa';
import { poll } from '../core/clock.ts';
import { commandLineOf, listProcesses, sendSignal } from '../host/proc.ts';
import { PACKAGE_ROOT } from '../package.ts';
import { ask } from './ask.ts';

const STORE = join(PACKAGE_ROOT, 'dist/demo-store.js');

export interface DemoNode {
  name: string;
  port: number;
}

/** Starts the three nodes, with their logs in `folder`, and waits until they answer. */
export async function startNodes(folder: string, buggy: boolean): Promise<DemoNode[]> {
  const ports = await freePorts(3);
  const nodes = ports.map((port, index) => ({ name: `store-${index + 1}`, port }));
  for (const { name, port } of nodes) {
    const values = [
      STORE,
      folder,
      process.pid,
      buggy ? 'buggy' : 'sound',
      port,
      ...ports.filter((peer) => peer !== port),
    ];
    execa(process.execPath, values.map(String), {
      argv0: name,
      stdio: 'ignore',
      detached: true,
      reject: false,
    }).unref();
  }
  await readValues(nodes);
  return nodes;
}

/** By their folder, since a restart changes their pids. */
export function stopNodes(folder: string): void {
  for (const found of listProcesses()) {
    const [, script, own] = commandLineOf(found.pid);
    if (script === STORE && own === folder) sendSignal(found, 'SIGKILL');
  }
}

/** Every value that any node holds. */
export async function readValues(nodes: DemoNode[]): Promise<Set<number>> {
  const logs = await Promise.all(
    nodes.map(async ({ name, port }) => {
      const lines = await poll(
        () =>
          ask(port, '/read', 5).then(
            (log) => log.split('\n'),
            () => undefined,
          ),
        30,
      );
      if (!lines) throw new Error(`${name} of the demo does not answer`);
      return lines.filter(Boolean).map(Number);
    }),
  );
  return new Set(logs.flat());
}

async function freePorts(count: number): Promise<number[]> {
  const servers = Array.from({ length: count }, () => createServer().listen(0, '127.0.0.1'));
  await Promise.all(servers.map((server) => once(server, 'listening')));
  const ports = servers.map((server) => (server.address() as AddressInfo).port);
  await Promise.all(servers.map((server) => once(server.close(), 'close')));
  return ports;
}
