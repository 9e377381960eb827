import { closeSync } from 'node:fs';
import { messageOf } from '../../core/errors.ts';
import { type Identity, identityOf, readProcess } from '../proc.ts';
import { HELPER, requireTool } from '../tools.ts';
import { type OutputFile, reopen } from './output-file.ts';

/** How to start a program, as plain data that a healer can use. */
export interface Launch {
  command: string[];
  /** As `NAME=value`; it gets no others. */
  environment: string[];
  directory: string;
  /** Commands that each give up some privilege and run the next, such as `setpriv ...`. */
  wrappers: string[];
  /** Folders of the cgroups to join. */
  cgroups?: string[];
  umask?: string;
  /** Files to append its output and errors to. Without them, both go to gremlins' standard error. */
  output?: [OutputFile, OutputFile];
}

export interface Launched {
  identity: Identity;
  /** Resolves when it exits: to undefined on success, otherwise to what went wrong. */
  exit: Promise<string | undefined>;
}

// Both scripts are constants: all that varies reaches them as arguments.

/**
 * Runs with gremlins' privilege. It starts nothing until its pid is in the journal, so that a healer never
 * doubles it, and closes the files that gremlins itself inherited, such as a lock.
 */
const GATE = `read -r _ || exit 1
for open in /proc/self/fd/*; do open=\${open##*/}; ((open < 5)) || exec {open}>&-; done
while [ "$1" != -- ]; do { [ -d "$1" ] || mkdir -p -- "$1"; } && echo $$ >"$1/cgroup.procs" || exit 1; shift; done
shift; exec "$@" </dev/null`;

/** Runs as the program's user, as the directory and the files are that user's choice. */
const ENTER = `cd -- "$1" 2>/dev/null || cd /
[ -z "$2" ] || umask "$2"
if [ -n "$3" ]; then
  exec >&3 2>&4
  if { : >>"$3"; } 2>/dev/null; then exec >>"$3"; fi
  if { : >>"$4"; } 2>/dev/null; then exec 2>>"$4"; fi
fi
exec 3>&- 4>&-
shift 4; exec "$@"`;

/** Starts a program in its own session, where it outlives gremlins. `record` is called before it runs. */
export async function launch(
  plan: Launch,
  effect: string,
  record: (identity: Identity) => void,
): Promise<Launched> {
  const { execa } = await import('execa');
  const bash = requireTool('bash');
  const shell = (script: string): string[] => ['--norc', '--noprofile', '-c', script, 'gremlins-launch'];
  // The environment rides through the privileged steps under harmless names, where an LD_PRELOAD does
  // nothing, and is not in any argument list, which every user can read. `env -S` unpacks it.
  const carriers = plan.environment.map((entry, index) => [`E${index}`, entry] as const);
  const unpack = carriers.length > 0 ? ['-S', carriers.map(([name]) => `\${${name}}`).join(' ')] : [];
  const files = plan.output?.map(reopen) ?? [];
  const child = execa(
    bash,
    [
      ...[...shell(GATE), ...(plan.cgroups ?? []), '--', ...plan.wrappers],
      ...[
        bash,
        ...shell(ENTER),
        plan.directory,
        plan.umask ?? '',
        ...(plan.output?.map(({ path }) => path) ?? ['', '']),
      ],
      ...[requireTool('env'), '-i', ...unpack, ...plan.command],
    ],
    {
      env: { ...Object.fromEntries(carriers), [HELPER]: effect },
      extendEnv: false,
      cwd: '/',
      stdio: plan.output ? ['pipe', 'ignore', 'pipe', ...(files as [3, 4])] : ['pipe', 2, 2],
      detached: true,
      cleanup: false,
      reject: false,
    },
  );
  for (const file of files) closeSync(file);
  const exit = child.then((result) => {
    if (!result.failed) return undefined;
    const how = result.signal ? `was ended by ${result.signal}` : `exited with status ${result.exitCode}`;
    return `${how}${result.stderr ? `: ${result.stderr}` : ''}`;
  });
  const started = child.pid === undefined ? undefined : readProcess(child.pid);
  if (!started) throw new Error(`could not start ${plan.command[0]}: ${messageOf((await child).cause)}`);
  child.unref();
  try {
    record(identityOf(started));
    child.stdin?.write('\n');
  } finally {
    child.stdin?.end();
  }
  return { identity: identityOf(started), exit };
}

/** An argument array as a shell user would type it, for messages only. */
export function showCommand(command: readonly string[]): string {
  return command
    .map((part) => (/^[\w@%+=:,./-]+$/.test(part) ? part : `'${part.replaceAll("'", "'\\''")}'`))
    .join(' ');
}
