import { basename } from 'node:path';
import { readForeignFile } from '../files.ts';
import { commandLineOf, linkOf, type Process, readProcFile, unlessGone } from '../proc.ts';

const COMM_LENGTH = 15;
const SHELL = /^(ba|da|k|z|a)?sh$/;
const INTERPRETER = /^((ba|da|k|z|a)?sh|node|nodejs|bun|deno|(python|perl|ruby|php|lua)[\d.]*)$/;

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
  return [...new Set([...jvm, ...own, scriptOf(comm, commandLine)])].filter((name): name is string =>
    Boolean(name),
  );
}

/** Equal for a parent and its workers. JVMs and scripts share their executable, so there the name counts too. */
export function programOf(found: Process): string {
  const executable = linkOf(found.pid, 'exe') ?? found.comm;
  if (SHELL.test(found.comm)) return `${executable} ${commandLineOf(found.pid).slice(1)}`;
  return basename(executable) === 'java' || isScript(found)
    ? `${executable} ${namesOf(found)[0]}`
    : executable;
}

/** Whether it is a shell that runs a script or a command line. What that starts is the daemon, as much as it is. */
export function isWrapper({ pid, comm }: Process): boolean {
  const [first = '', ...values] = commandLineOf(pid);
  const isShell =
    SHELL.test(basename(first)) &&
    (SHELL.test(comm) || comm === basename(values[0] ?? '').slice(0, COMM_LENGTH));
  return isShell && values.some((value) => !value.startsWith('-'));
}

/** Behind `#!/usr/bin/env`, the kernel names a script after its interpreter. */
function scriptOf(comm: string, [, ...values]: readonly string[]): string | undefined {
  const script = INTERPRETER.test(comm)
    ? values.find((value) => /^([^-]|-\w*[cemp]$|--(eval|print))/.test(value))
    : undefined;
  return script?.startsWith('-') ? undefined : script && basename(script);
}

/** Whether it was started through a `#!` line, which names it after the script. */
export function isScript({ pid, comm }: Process): boolean {
  const [first = '', second = ''] = commandLineOf(pid).map((part) => basename(part).slice(0, COMM_LENGTH));
  return second === comm && first !== comm;
}

/** Launcher options whose value is the next argument. */
const TAKES_VALUE =
  /^(-cp|-classpath|-p|--(class-path|module-path|upgrade-module-path|add-(modules|opens|exports|reads)|patch-module|limit-modules|enable-native-access|source))$/;
const COMMAND_COUNTER = 'sun.rt.javaCommand\0';

/** A JVM's main class or jar: as `jps` prints it, and as `jps -l` does. */
function jvmNames(pid: number, commandLine: readonly string[]): string[] {
  const main = mainIn(commandLine) ?? mainInPerformanceData(pid);
  if (!main) return [];
  const last = basename(main);
  return [/\.[jw]ar$/.test(last) ? last : last.slice(last.lastIndexOf('.') + 1), main];
}

/** Undefined when an `@argfile` may hold it. */
export function mainIn(commandLine: readonly string[]): string | undefined {
  for (let index = 1; index < commandLine.length; index++) {
    const argument = commandLine[index] as string;
    if (argument.startsWith('@')) return undefined;
    if (argument.startsWith('--module=')) return argument.slice('--module='.length);
    if (TAKES_VALUE.test(argument)) index++;
    else if (!argument.startsWith('-')) return argument;
  }
  return undefined;
}

/** In the `hsperfdata` file a counter's value follows its name, after padding. */
function mainInPerformanceData(pid: number): string | undefined {
  const path = readProcFile(pid, 'maps').match(/ (\/\S*\/hsperfdata_[^/\n]+\/\d+)$/m)?.[1];
  const bytes = path
    ? unlessGone(() => readForeignFile(`/proc/${pid}/root${path}`, 2 ** 21))?.bytes
    : undefined;
  const at = bytes?.indexOf(COMMAND_COUNTER) ?? -1;
  if (!bytes || at < 0) return undefined;
  const value = at + COMMAND_COUNTER.length;
  return bytes.toString('utf8', value, value + 1024).match(/[^\0 ]+/)?.[0];
}
