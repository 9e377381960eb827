import { existsSync } from 'node:fs';
import { currentNode } from '../core/node.ts';
import { wrappersFor } from './commands/privilege.ts';
import { requireTool, runTool, type ToolOptions } from './commands/tools.ts';
import { readProcFile } from './proc.ts';
import { ownUser } from './self.ts';

export interface Unit {
  unit: string;
  /** The user whose own systemd has it. Missing for the system's. */
  user?: { uid: number; gid: number };
}

export interface UnitState {
  /** Its own name, where it was asked for by an alias. */
  id: string;
  mainPid: number;
  type: string;
  state: string;
  subState: string;
  busy: boolean;
}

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

/** Runs a program as the unit's manager's user, who alone should write to that manager's folders. */
export function runBeside(
  { user }: Unit,
  [program = '', ...values]: string[],
  options?: ToolOptions,
): Promise<string> {
  if (!user) return runTool([program, ...values], options);
  const own = [requireTool('env'), `XDG_RUNTIME_DIR=/run/user/${user.uid}`, requireTool(program), ...values];
  return runTool([...(user.uid === ownUser() ? [] : wrappersFor({ ...user, groups: [] })), ...own], options);
}

export function systemctl(unit: Unit, values: string[], effect?: string): Promise<string> {
  return runBeside(unit, ['systemctl', ...(unit.user ? ['--user'] : []), ...values], { effect });
}

export async function showUnit(unit: Unit): Promise<UnitState> {
  const output = await systemctl(unit, [
    'show',
    '--property=Id,MainPID,Type,ActiveState,SubState,Job',
    '--',
    unit.unit,
  ]);
  const value = (key: string): string => output.match(new RegExp(`^${key}=(.*)$`, 'm'))?.[1] ?? '';
  return {
    id: value('Id'),
    mainPid: Number(value('MainPID')),
    type: value('Type'),
    state: value('ActiveState'),
    subState: value('SubState'),
    busy: value('Job') !== '',
  };
}

/** Does not wait: inside gremlins' own `ExecStopPost` that could deadlock. */
export async function startUnit(unit: Unit): Promise<void> {
  // Clears the start-rate limit, which frequent kills would otherwise reach. It fails on an unloaded unit.
  await systemctl(unit, ['reset-failed', '--', unit.unit]).catch(() => {});
  await systemctl(unit, ['start', '--no-block', '--', unit.unit]);
}
