import { existsSync, mkdirSync, readdirSync, rmdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { currentNode } from '../core/node.ts';
import { runTool } from './commands/tools.ts';
import { readProcFile } from './proc.ts';

export function hasSystemd(): boolean {
  return !currentNode() && existsSync('/run/systemd/system');
}

export function fullUnitName(unit: string): string {
  return /\.(service|scope|slice)$/.test(unit) ? unit : `${unit}.service`;
}

/** The units that a process is in, outermost first. */
export function unitsOf(pid: number): string[] {
  const paths = readProcFile(pid, 'cgroup').matchAll(/^\d+:(?:name=systemd)?:(.*)$/gm);
  const parts = new Set([...paths].flatMap(([, path = '']) => path.split('/')));
  return [...parts].filter((part) => /\.(service|scope|slice)$/.test(part));
}

export async function showUnit(
  unit: string,
): Promise<{ mainPid: number; state: string; transient: boolean; busy: boolean }> {
  const output = await runTool([
    'systemctl',
    'show',
    '--property=MainPID,ActiveState,Transient,Job',
    '--',
    unit,
  ]);
  const value = (key: string): string => output.match(new RegExp(`^${key}=(.*)$`, 'm'))?.[1] ?? '';
  return {
    mainPid: Number(value('MainPID')),
    state: value('ActiveState'),
    transient: value('Transient') === 'yes',
    busy: value('Job') !== '',
  };
}

/** The service whose main process this is. A transient one is left out: it is gone once it stops. */
export async function serviceLedBy(pid: number): Promise<string | undefined> {
  const unit = hasSystemd() ? unitsOf(pid).find((name) => name.endsWith('.service')) : undefined;
  if (!unit) return undefined;
  const { mainPid, transient } = await showUnit(unit);
  return mainPid === pid && !transient ? unit : undefined;
}

/** Keeps systemd from starting the unit again, by itself or for a socket or a dependant. */
export async function holdUnitDown(unit: string, effect: string): Promise<void> {
  const file = dropIn(unit, effect);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, '[Unit]\nConditionPathExists=!/\n\n[Service]\nRestart=no\nRestartForceExitStatus=\n');
  await runTool(['systemctl', 'daemon-reload'], { effect });
}

export async function releaseUnit(unit: string, effect: string): Promise<void> {
  const file = dropIn(unit, effect);
  rmSync(file, { force: true });
  if (existsSync(dirname(file)) && readdirSync(dirname(file)).length === 0) rmdirSync(dirname(file));
  await runTool(['systemctl', 'daemon-reload'], { effect });
}

/** Does not wait: inside gremlins' own `ExecStopPost` that could deadlock. */
export async function startUnit(unit: string): Promise<void> {
  // Clears the start-rate limit, which frequent kills would otherwise reach. It fails on an unloaded unit.
  await runTool(['systemctl', 'reset-failed', '--', unit]).catch(() => {});
  await runTool(['systemctl', 'start', '--no-block', '--', unit]);
}

/** Under /run, so that a reboot removes it, and named to sort after the unit's other drop-ins. */
function dropIn(unit: string, effect: string): string {
  return `/run/systemd/system/${unit}.d/zz-gremlins-${effect}.conf`;
}
