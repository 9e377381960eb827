import { execa } from 'execa';
import type { Context } from '../../core/context.ts';
import { InputError } from '../../core/errors.ts';
import { HELPER, requireTool, runTool, toolPath } from '../../host/commands/tools.ts';
import { hasSystemd } from '../../host/systemd.ts';
import { lineSplitter } from './lines.ts';

export function checkJournal(): string {
  if (hasSystemd()) return requireTool('journalctl');
  throw new InputError(
    "triggers.LogWatch: systemd is not running here. Give the path of the unit's log file",
  );
}

/** The lines that a systemd unit logs from now on. */
export async function* followJournal(ctx: Context, unit: string): AsyncGenerator<string[]> {
  const program = checkJournal();
  const filter = [`--unit=${unit}`, '--boot', '--no-pager'];
  for (;;) {
    // From a cursor, so that no line is lost while journalctl starts, and whatever the wall clock does.
    const last = await runTool([
      program,
      ...filter,
      '--lines=1',
      '--output=export',
      '--output-fields=PRIORITY',
    ]);
    const cursor = last.match(/^__CURSOR=(.+)$/m)?.[1];
    const from = cursor ? [`--after-cursor=${cursor}`] : [];
    ctx.signal.throwIfAborted();
    // It exits when its pipe closes, and so does not outlive a gremlins that is killed.
    const follower = execa(program, [...filter, '--output=cat', '--all', '--follow', '--no-tail', ...from], {
      env: { PATH: toolPath(), LC_ALL: 'C', [HELPER]: 'tool' },
      extendEnv: false,
      stdin: 'ignore',
      buffer: false,
      detached: true,
      cancelSignal: ctx.signal,
      killSignal: 'SIGKILL',
      reject: false,
    });
    // Such as its hint that this user may not see the system's journal.
    follower.stderr.on('data', (text) => ctx.log.warn(`journalctl: ${`${text}`.trim()}`));
    ctx.log.info(`watching the journal of ${unit}`);
    const split = lineSplitter();
    try {
      for await (const bytes of follower.stdout) yield split(bytes);
    } finally {
      follower.kill('SIGKILL');
      await follower;
    }
    ctx.signal.throwIfAborted();
    ctx.log.warn('journalctl has exited, and is started again');
    await ctx.sleep(1);
  }
}
