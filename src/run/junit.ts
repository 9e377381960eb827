import { hostname } from 'node:os';
import type { Events, RunEvent } from '../core/events.ts';
import { redact } from '../core/redact.ts';
import { describeMeasures } from './log.ts';
import { describeCount, type Tally } from './tally.ts';
import { describeJudgement, type Judgement, verdictOf } from './verdict.ts';

interface Case {
  group: string;
  name: string;
  failure?: string;
  /** Why there is no verdict. */
  error?: string;
  skipped?: string;
  output?: string;
  time?: number;
}

/** Follows a run's events, and renders them as JUnit XML. It has a failure or an error unless the run passed. */
export class JUnit {
  readonly #startedAt = new Date();
  readonly #probes = new Map<string, { tries: number; failures: number; unhealthy?: boolean }>();
  #check: Events['check'] | undefined;
  #length = 0;

  add(event: RunEvent): void {
    this.#length = event.at;
    if (event.type === 'check') this.#check = event;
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

  render(
    judgement: Judgement,
    tally: Tally,
    properties: { seed: number; trace?: string; replay?: string },
  ): string {
    const cases = this.#cases(judgement, tally);
    const count = (key: keyof Case): number => cases.filter((each) => each[key] !== undefined).length;
    const totals = `tests="${cases.length}" failures="${count('failure')}" errors="${count('error')}" time="${this.#length.toFixed(3)}"`;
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
      ...cases.flatMap(({ group, name, failure, error, skipped, output, time = 0 }) => [
        `    <testcase classname="gremlins.${group}" name="${xml(name)}" time="${time.toFixed(3)}">`,
        ...(failure === undefined
          ? []
          : [`      <failure message="${xml(failure)}">${xml(failure + advice)}</failure>`]),
        ...(error === undefined ? [] : [`      <error message="${xml(error)}"/>`]),
        ...(skipped === undefined ? [] : [`      <skipped message="${xml(skipped)}"/>`]),
        ...(output ? [`      <system-out>${xml(output)}</system-out>`] : []),
        '    </testcase>',
      ]),
      '  </testsuite>',
      '</testsuites>',
      '',
    ].join('\n');
  }

  #cases(judgement: Judgement, { faults }: Tally): Case[] {
    const { status, reason } = judgement;
    const hasFailed = verdictOf(status) === 'failed';
    const cases: Case[] = [];
    for (const [name, count] of faults) {
      const { run, hit, measures, error } = count;
      const failure = hasFailed ? error : undefined;
      cases.push({
        group: 'faults',
        name,
        failure,
        skipped: run === 0 && failure === undefined ? (error ?? 'it never took hold') : undefined,
        output: `${describeCount(count, true)}. ${hit.join(', ')}${describeMeasures(measures)}`,
      });
    }
    for (const [name, { tries, failures, unhealthy }] of this.#probes) {
      const output = `${failures} of ${tries} tries failed`;
      cases.push({ group: 'probes', name, failure: unhealthy ? reason : undefined, output });
    }
    if (this.#check) {
      const { command, verdict, output, took } = this.#check;
      const failure = verdict === 'failed' ? `the check ${this.#check.error}` : undefined;
      cases.push({ group: 'check', name: command, failure, output, time: took });
    }
    const explained = status === 1 && cases.some(({ failure }) => failure && reason?.includes(failure));
    const failure = hasFailed && !explained ? reason : undefined;
    const error = verdictOf(status) === 'inconclusive' ? describeJudgement(judgement) : undefined;
    return [...cases, { group: 'run', name: 'the run', failure, error, time: this.#length }];
  }
}

/** XML cannot hold most control characters, even escaped, and commands print them. */
function xml(text: string): string {
  return redact(text)
    .replace(/[^\t\n\r\u0020-\ud7ff\ue000-\ufffd\u{10000}-\u{10ffff}]/gu, '\ufffd')
    .replace(/[&<>"\n\r]/g, (character) => `&#${character.charCodeAt(0)};`);
}
