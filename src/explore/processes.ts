import { spawn } from 'node:child_process';
import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { poll } from '../core/clock.ts';
import { type Identity, isAlive, readProcess, sendSignal } from '../host/proc.ts';
import { treeOf } from '../host/processes/activity.ts';
import type { Keeper } from '../host/processes/keeper.ts';
import { showCommand } from '../host/processes/launch.ts';

/** A node, a client or the check, with all that it starts. */
export interface Child {
  readonly pid: number | undefined;
  /** Resolves to how it failed, or to undefined for status 0. */
  readonly exited: Promise<string | undefined>;
  readonly running: boolean;
  /** Whether we ended it. */
  readonly killed: boolean;
  signal(name: NodeJS.Signals): void;
  kill(): Promise<void>;
}

export interface Launcher {
  keeper: Keeper;
  directory: string;
  /** Each child appends to `NAME.log` here. */
  logs: string;
}

export function launchChild({ keeper, directory, logs }: Launcher, name: string, command: string[]): Child {
  const log = openSync(join(logs, `${name}.log`), 'a');
  writeSync(log, `--- gremlins: ${showCommand(command)}\n`);
  const [program, ...values] = command as [string, ...string[]];
  const env = { ...process.env, ...keeper.mark };
  const started = spawn(program, values, {
    cwd: directory,
    env,
    stdio: ['ignore', log, log],
    detached: true,
  });
  closeSync(log);
  const { pid } = started;
  if (pid) keeper.add(-pid);

  const signalGroup = (signal: NodeJS.Signals): void => {
    try {
      if (pid) process.kill(-pid, signal);
    } catch {
      // All of it has gone.
    }
  };
  const members = (): Identity[] =>
    pid && child.running ? treeOf([pid]).flatMap((member) => readProcess(member.pid) ?? []) : [];

  const child = {
    pid,
    running: true,
    killed: false,
    exited: new Promise<string | undefined>((resolve) => {
      const finish = (failure: string | undefined): void => {
        child.running = false;
        // Now, while the group's number cannot be anyone else's.
        signalGroup('SIGKILL');
        if (pid) keeper.delete(-pid);
        resolve(failure);
      };
      started.once('error', (error) => finish(`could not be started (${error.message})`));
      started.once('exit', (status, signal) => {
        if (signal) finish(`was ended by ${signal}`);
        else finish(status === 0 ? undefined : `exited with status ${status}`);
      });
    }),
    signal(signal: NodeJS.Signals): void {
      const all = members();
      if (child.running) signalGroup(signal);
      for (const member of all) sendSignal(member, signal);
    },
    async kill(): Promise<void> {
      const all = members();
      child.killed ||= child.running;
      child.signal('SIGKILL');
      await child.exited;
      // A wrapper's children hold the port until they too have gone.
      await poll(() => !all.some(isAlive), 10);
    },
  };
  return child;
}
