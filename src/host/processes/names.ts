import { basename } from 'node:path';
import { commandLineOf, linkOf, type Process } from '../proc.ts';
import { jvmNames } from './jvm.ts';

const COMM_LENGTH = 15;

/** The names that select a process, the most telling first. */
export function namesOf({ pid, comm }: Process): string[] {
  const commandLine = commandLineOf(pid);
  const [first = '', second = ''] = commandLine;
  // An overwritten command line reads like `redis-server 127.0.0.1:6379` or `nginx: master process`.
  const called = basename(commandLine.slice(1).some(Boolean) ? first : (first.split(/:? /)[0] as string));
  const program =
    comm.length < COMM_LENGTH
      ? comm
      : [called, basename(second), basename(linkOf(pid, 'exe') ?? '')].find((name) => name.startsWith(comm));
  const jvm = comm === 'java' || called === 'java' ? jvmNames(pid, commandLine) : [];
  // Behind a `#!` line the first argument is the interpreter, and the program is the script.
  const own =
    program !== called && program === basename(second) ? [program, called] : [called, program ?? comm];
  return [...new Set([...jvm, ...own])].filter((name): name is string => Boolean(name));
}

/** Equal for a parent and its workers. JVMs and scripts share their executable, so there the name counts too. */
export function programOf(found: Process): string {
  const executable = linkOf(found.pid, 'exe') ?? found.comm;
  return basename(executable) === 'java' || isScript(found)
    ? `${executable} ${namesOf(found)[0]}`
    : executable;
}

/** Whether it was started through a `#!` line, which names it after the script. */
export function isScript({ pid, comm }: Process): boolean {
  const [first = '', second = ''] = commandLineOf(pid).map((part) => basename(part).slice(0, COMM_LENGTH));
  return second === comm && first !== comm;
}
