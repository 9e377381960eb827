import { spawn } from 'node:child_process';
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import { onHost, ROOT, requireLab } from './lab.ts';
import { until } from './wait.ts';

export const NOBODY = 65_534;
export const AS_NOBODY = ['setpriv', `--reuid=${NOBODY}`, `--regid=${NOBODY}`, '--clear-groups'];
/** The checkout and Node again, where users other than root can reach them. */
export const SHARED_ROOT = '/run/checkout';
export const SHARED_NODE = '/run/node/bin/node';

/** Runs a command to its end, and throws if it fails. Resolves to its output. */
export async function run(command, { host = 0, ...options } = {}) {
  const [program, ...values] = onHost(host, command);
  return (await execa(program, values, options)).stdout;
}

export function succeeds(command, options = {}) {
  return run(command, options).then(
    () => true,
    () => false,
  );
}

/** Starts a process in its own session, and kills it after the test. Returns its pid. */
export function start(t, command, { host = 0, ...options } = {}) {
  const [program, ...values] = onHost(host, command);
  const child = spawn(program, values, { stdio: 'ignore', detached: true, cwd: '/run', ...options });
  child.unref();
  t.teardown(() => void child.kill('SIGKILL'));
  return child.pid;
}

/** The letter that `ps` shows, such as T for stopped; undefined for a process that is gone or a zombie. */
export function stateOf(pid) {
  const state = procFile(pid, 'stat').match(/\) (\S) [^)]*$/)?.[1];
  return state === 'Z' ? undefined : state;
}

export const isStopped = (pid) => stateOf(pid) === 'T';
export const isRunning = (pid) => stateOf(pid) !== undefined && !isStopped(pid);

/** The lab's living processes whose command line matches. */
export function pidsMatching(pattern) {
  requireLab();
  return readdirSync('/proc')
    .map(Number)
    .filter(
      (pid) => pid && stateOf(pid) && pattern.test(procFile(pid, 'cmdline').replaceAll('\0', ' ').trim()),
    );
}

export function procFile(pid, name) {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return '';
  }
}

/** Whether that very process has a socket that waits on the port. */
export function listensOn(pid, port, protocol = 'tcp') {
  const hex = port.toString(16).toUpperCase().padStart(4, '0');
  const row = new RegExp(`:${hex} 0+:0000 ${protocol === 'tcp' ? '0A' : '07'}(?: +\\S+){5} +(\\d+)`, 'g');
  const tables = procFile(pid, `net/${protocol}`) + procFile(pid, `net/${protocol}6`);
  const sockets = [...tables.matchAll(row)].map(([, inode]) => `socket:[${inode}]`);
  return openFiles(pid).some((file) => sockets.includes(file));
}

/** What a process's descriptors lead to. Both it and they may go while they are read. */
export function openFiles(pid) {
  const unlessGone = (read) => {
    try {
      return read();
    } catch {
      return [];
    }
  };
  return unlessGone(() => readdirSync(`/proc/${pid}/fd`)).flatMap((descriptor) =>
    unlessGone(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)),
  );
}

let nextPort = 7000;

/**
 * Starts an echo server for TCP and UDP on both families. `target` selects it and `pids()` finds it, also
 * after a restart. Flags: `--address=A`, `--workers=N`, `--ignore-term`, `--slow-exit=MS`, `--slow-start=MS`.
 */
export async function startServer(
  t,
  { host = 0, port = nextPort++, flags = [], prefix = [], ...options } = {},
) {
  const tag = `--tag=${Math.random().toString(36).slice(2)}`;
  const command = [
    SHARED_NODE,
    join(SHARED_ROOT, 'test/fixtures/server.js'),
    `--port=${port}`,
    tag,
    ...flags,
  ];
  const pid = start(t, [...prefix, ...command], { host, ...options });
  const pids = () => pidsMatching(new RegExp(`^\\S*node \\S*server.js .*${tag}`));
  t.teardown(async () => {
    for (const each of pids()) process.kill(each, 'SIGKILL');
    await until('the server is gone', () => pids().length === 0);
  });
  const listens = (of = pids()[0]) => listensOn(of, port);
  await until('the server listens', () => listens(pid) && listensOn(pid, port, 'udp'));
  return { pid, port, command, target: { args: `server.js --port=${port} ${tag}` }, pids, listens };
}

export const fixture = (name) => join(ROOT, 'test/fixtures', name);

/** JVMs keep a file named after their pid, which would clash with those of another lab. */
export function isolateJvms() {
  return run(['mount', '--mkdir', '-t', 'tmpfs', '-o', 'mode=755', 'private', '/tmp/hsperfdata_root']);
}
