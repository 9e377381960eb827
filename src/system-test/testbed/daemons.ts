import { closeSync, openSync, readSync, statSync } from 'node:fs';
import type { Logger } from '../../core/context.ts';
import { InputError } from '../../core/errors.ts';
import type { RunEvent } from '../../core/events.ts';
import { redact } from '../../core/redact.ts';
import type { Scope } from '../../core/scope.ts';
import { AnomalyError } from '../../history/workloads/judgement.ts';
import { exitIn, type Supervisor } from '../../nodes/local/supervisor.ts';

declare module '../../core/events.ts' {
  interface Events {
    /** A lab's daemon, at the end of the run. Each mark is a time since the workload began, and the size of its log then. */
    daemon: { node: string; name: string; command: string; marks: [at: number, bytes: number][] };
    /** A daemon did something that is worth knowing, and no failure. */
    note: { message: string };
  }
}

export interface Daemon {
  node: string;
  name: string;
  /** For people, without its passwords. */
  command: string;
  log: string;
  supervisor: Supervisor;
}

/** How many pieces of damage could be taken back, and how many not. */
export interface Repair {
  restored: number;
  left: number;
}

const PERIOD = 0.1;
const TAIL_LINES = 15;
const TAIL_BYTES = 16_384;
const MOST_MARKS = 2000;
/** Seconds after its disk has come back, in which a daemon may still refuse what it finds there. */
const AFTER_DISK_FAILURE = 10;
const KILLED = 137;

/** Fails the run when a daemon exits that nobody asked to, and notes when the daemons' logs grow. */
export class DaemonWatch {
  readonly #scope: Scope;
  readonly #daemons: Daemon[];
  readonly #repair: (node: string) => Promise<Repair>;
  /** The faults under way on a node, by their paths. Its daemons are judged when those are over. */
  readonly #underWay = new Map<string, Extract<RunEvent, { type: 'start' }>>();
  readonly #damagedUntil = new Map<string, number>();
  readonly #excused = new Set<Daemon>();
  readonly #noted = new Set<Daemon>();
  readonly #marks = new Map<Daemon, [number, number][]>();
  #began: number | undefined;

  /** `repair` takes back what damage a node has had. */
  constructor(scope: Scope, daemons: Daemon[], repair: (node: string) => Promise<Repair>) {
    this.#scope = scope;
    this.#daemons = daemons;
    this.#repair = repair;
    for (const daemon of daemons) this.#marks.set(daemon, []);
    scope.defer(scope.runtime.subscribe((event) => this.#follow(event)));
    scope.background(
      scope.enter('daemons', async (inner) => {
        for (;;) {
          await this.#look();
          await inner.sleep(PERIOD);
        }
      }),
    );
  }

  begin(): void {
    this.#began = this.#scope.clock.now();
  }

  isExcused(node: string): boolean {
    return [...this.#excused].some((daemon) => daemon.node === node && daemon.supervisor.isDown);
  }

  async finish(): Promise<void> {
    if (!this.#scope.signal.aborted) await this.#look();
    for (const [{ node, name, command }, marks] of this.#marks) {
      const every = Math.ceil(marks.length / MOST_MARKS);
      const since = ([at, bytes]: [number, number]): [number, number] => [
        Number((at - (this.#began ?? at)).toFixed(1)),
        bytes,
      ];
      const kept = marks.filter((_, index) => (marks.length - 1 - index) % every === 0).map(since);
      this.#scope.record({ type: 'daemon', node, name, command, marks: kept });
    }
  }

  #follow(event: RunEvent): void {
    if (event.type === 'start' && event.node !== undefined) this.#underWay.set(event.path, event);
    const start = this.#underWay.get(event.path);
    if (start?.node && event.type === 'hang') this.#judgeHang(start.node);
    if (event.type !== 'end' || !start) return;
    this.#underWay.delete(event.path);
    const { node = '', builtin, parameters } = start;
    if (event.outcome === 'skipped') return;
    const damage = (until: number): unknown =>
      this.#damagedUntil.set(node, Math.max(until, this.#damagedUntil.get(node) ?? 0));
    if (builtin === 'corruptFile' || builtin === 'truncateFile') damage(Infinity);
    else if (builtin === 'failDisk') damage(this.#scope.clock.now() + AFTER_DISK_FAILURE);
    else if (builtin === 'killDaemons' && Object(parameters).restartAfter === undefined)
      for (const daemon of this.#daemons)
        if (daemon.node === node && daemon.supervisor.pid === undefined) this.#excused.add(daemon);
  }

  async #look(): Promise<void> {
    const now = this.#scope.clock.now();
    for (const [daemon, marks] of this.#marks) {
      const { size } = statSync(daemon.log);
      if (size !== marks.at(-1)?.[1]) marks.push([now, size]);
      if (!daemon.supervisor.isDown) this.#noted.delete(daemon);
      else if (!this.#excused.has(daemon) && !this.#scope.runtime.failure) await this.#judge(daemon);
    }
  }

  async #judge(daemon: Daemon): Promise<void> {
    const { node, name, supervisor } = daemon;
    const faults = [...this.#underWay.values()].filter((start) => start.node === node);
    const hasDiskFailed = faults.some(({ builtin }) => builtin === 'failDisk');
    if (faults.length > 0 && (!hasDiskFailed || this.#noted.has(daemon))) return;
    const { status, words } = exitIn(tailOf(daemon.log));
    const what = `${name} on ${node} ${words}`;
    if (hasDiskFailed) {
      this.#noted.add(daemon);
      if (status !== KILLED) this.#note(`${what} when its disk failed, as it may`);
    } else if (this.#scope.clock.now() < (this.#damagedUntil.get(node) ?? 0)) {
      const { restored, left } = await this.#repair(node);
      const isRepaired = restored > 0;
      // With its data as it left them, it has no more excuse.
      if (isRepaired && left === 0) this.#damagedUntil.delete(node);
      this.#note(
        `${what} on damaged data, as it may. ${isRepaired ? 'The damage was taken back, and it was started again' : 'It stays down'}`,
      );
      if (isRepaired) supervisor.startAgain();
      else this.#excused.add(daemon);
    } else this.#failOnExit(daemon, what, status);
  }

  #judgeHang(node: string): void {
    const summary = `${node} was started again, but was not listening as before within the test's startTimeout`;
    const daemons = this.#daemons.filter((daemon) => daemon.node === node);
    if (this.#scope.clock.now() < (this.#damagedUntil.get(node) ?? 0))
      this.#note(`${summary}. Its data was damaged`);
    else
      this.#fail(
        'hang at start',
        summary,
        daemons.flatMap((daemon) => showLog(daemon, this.#scope.log)),
      );
  }

  #failOnExit(daemon: Daemon, what: string, status: number): void {
    const lines = showLog(daemon, this.#scope.log);
    if (this.#began !== undefined)
      this.#fail(`exit of ${daemon.name}`, `${what}, though nothing had asked it to`, lines);
    else {
      const cure =
        status === 0
          ? 'If it detaches, have it stay in the foreground'
          : `It ran in its node's folder, and its log is ${daemon.log}`;
      this.#scope.runtime.fail(new InputError(`${what} before it was ready. ${cure}`));
    }
  }

  #fail(kind: string, summary: string, evidence: string[]): void {
    const times = [Number((this.#scope.clock.now() - (this.#began ?? 0)).toFixed(3))];
    this.#scope.record({ type: 'anomaly', kind, summary, evidence, times });
    this.#scope.runtime.fail(new AnomalyError(summary));
  }

  #note(message: string): void {
    this.#scope.record({ type: 'note', message });
    this.#scope.log.info(message);
  }
}

/** Logs the end of a daemon's own output, and returns it. */
export function showLog({ node, name, command, log }: Omit<Daemon, 'supervisor'>, logger: Logger): string[] {
  const lines = tailOf(log)
    .split('\n')
    .filter((line) => line.trim() !== '' && !line.startsWith('--- gremlins: '))
    .slice(-TAIL_LINES)
    .map((line) => redact(line.slice(0, 500), command));
  for (const line of lines) logger.error(`${node} ${name} | ${line}`);
  return lines;
}

function tailOf(log: string): string {
  const { size } = statSync(log);
  return readPart(log, Math.max(0, size - TAIL_BYTES), size);
}

export function readPart(file: string, from: number, to: number, encoding: BufferEncoding = 'utf8'): string {
  const descriptor = openSync(file, 'r');
  try {
    const bytes = Buffer.alloc(Math.max(0, to - from));
    return bytes.toString(encoding, 0, readSync(descriptor, bytes, 0, bytes.length, from));
  } finally {
    closeSync(descriptor);
  }
}
