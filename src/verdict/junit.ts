import { hostname } from 'node:os';
import type { Events, RunEvent } from '../core/events.ts';
import { describeMeasures } from '../run/log.ts';
import type { Tally } from '../run/tally.ts';

interface Case {
  group: string;
  name: string;
  failure?: string;
  skipped?: string;
  output?: string;
  time?: number;
}

/** Follows a run's events, and renders them as JUnit XML. It has a failure exactly when the run has. */
export class JUnit {
  readonly #startedAt = new Date();
  readonly #probes = new Map<string, { tries: number; failures: number; unhealthy?: boolean }>();
  /** The last error of each fault that has failed. */
  readonly #errors = new Map<string, string>();
  #check: Events['check'] | undefined;
  #finish: (Events['finish'] & { at: number }) | undefined;

  add(event: RunEvent): void {
    if (event.type === 'check') this.#check = event;
    else if (event.type === 'finish') this.#finish = event;
    else if (event.type === 'end' && event.outcome === 'failed' && event.error)
      this.#errors.set(event.name, event.error);
    else if (event.type === 'probe' || event.type === 'unhealthy') {
      const probe = this.#probes.get(event.probe) ?? { tries: 0, failures: 0 };
      this.#probes.set(event.probe, probe);
      if (event.type === 'unhealthy') probe.unhealthy = true;
      else {
        probe.tries++;
        if (!event.ok) probe.failures++;
      }
    }
  }

  render(tally: Tally, properties: { seed: number; trace: string; replay?: string }): string {
    const cases = this.#cases(tally);
    const count = (key: keyof Case): number => cases.filter((each) => each[key] !== undefined).length;
    const totals = `tests="${cases.length}" failures="${count('failure')}" errors="0" time="${this.#finish?.at.toFixed(3)}"`;
    const advice = properties.replay ? `\nreplay: ${properties.replay}` : '';
    const timestamp = this.#startedAt.toISOString().slice(0, 19);
    return [
      '<?xml version="1.0" encoding="UTF-8"?>',
      `<testsuites name="gremlins" ${totals}>`,
      `  <testsuite name="gremlins" ${totals} skipped="${count('skipped')}" timestamp="${timestamp}" hostname="${xml(hostname())}">`,
      '    <properties>',
      ...Object.entries(properties).flatMap(([name, value]) =>
        value === undefined ? [] : `      <property name="${name}" value="${xml(String(value))}"/>`,
      ),
      '    </properties>',
      ...cases.flatMap(({ group, name, failure, skipped, output, time = 0 }) => [
        `    <testcase classname="gremlins.${group}" name="${xml(name)}" time="${time.toFixed(3)}">`,
        ...(failure === undefined
          ? []
          : [`      <failure message="${xml(failure)}">${xml(failure + advice)}</failure>`]),
        ...(skipped === undefined ? [] : [`      <skipped message="${xml(skipped)}"/>`]),
        ...(output ? [`      <system-out>${xml(output)}</system-out>`] : []),
        '    </testcase>',
      ]),
      '  </testsuite>',
      '</testsuites>',
      '',
    ].join('\n');
  }

  #cases({ faults }: Tally): Case[] {
    const { status, error = `exit status ${status}`, at } = this.#finish as Events['finish'] & { at: number };
    const cases: Case[] = [];
    for (const [name, { run, skipped, failed, hit, measures }] of faults) {
      const fatal = status !== 0 && this.#errors.get(name) === error;
      cases.push({
        group: 'faults',
        name,
        failure: fatal ? error : undefined,
        skipped: run === 0 && !fatal ? (this.#errors.get(name) ?? 'it never took hold') : undefined,
        output: `${run} run, ${skipped} skipped, ${failed} failed. ${hit.join(', ')}${describeMeasures(measures)}`,
      });
    }
    for (const [name, { tries, failures, unhealthy }] of this.#probes) {
      const output = `${failures} of ${tries} tries failed`;
      cases.push({ group: 'probes', name, failure: unhealthy ? error : undefined, output });
    }
    if (this.#check) {
      const { command, verdict, output, took } = this.#check;
      const failure = verdict === 'passed' ? undefined : `the check ${this.#check.error}`;
      cases.push({ group: 'check', name: command, failure, output, time: took });
    }
    const explained = status === 0 || (status === 1 && cases.some(({ failure }) => failure !== undefined));
    return [...cases, { group: 'run', name: 'the run', failure: explained ? undefined : error, time: at }];
  }
}

/** XML cannot hold most control characters, even escaped, and commands print them. */
function xml(text: string): string {
  return text
    .replace(/[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu, '\ufffd')
    .replace(/[&<>"\n\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}
