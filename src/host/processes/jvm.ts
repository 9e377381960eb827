import { basename } from 'node:path';
import { readProcFile, unlessGone } from '../proc.ts';
import { readForeignFile } from './foreign-file.ts';

/** Launcher options whose value is the next argument. */
const TAKES_VALUE =
  /^(-cp|-classpath|-p|--(class-path|module-path|upgrade-module-path|add-(modules|opens|exports|reads)|patch-module|limit-modules|enable-native-access|source))$/;
const COMMAND_COUNTER = 'sun.rt.javaCommand\0';

/** A JVM's main class or jar: as `jps` prints it, and as `jps -l` does. */
export function jvmNames(pid: number, commandLine: readonly string[]): string[] {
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
