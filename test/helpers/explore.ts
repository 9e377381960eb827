import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { explore } from '../../src/index.ts';
import { readTrace } from './gremlins.ts';
import { scratch } from './lab.ts';
import { fixture } from './processes.ts';

export const REGISTER = join(import.meta.dirname, '../../examples/register');

/** Takes a fault where there is one, and otherwise the oldest message. */
export const faultsFirst = (choices) => choices.find(({ kind }) => kind === 'fault') ?? choices[0];

/** A config for scripted-node.js, and the lines that its nodes have noted. */
export function scripted(script, { count = 3, ...more } = {}) {
  const log = join(scratch(), 'log');
  writeFileSync(log, '');
  const start = [
    process.execPath,
    fixture('scripted-node.js'),
    '{id}',
    '{port}',
    '{peers}',
    '{dir}',
    log,
    JSON.stringify(script),
  ];
  // The longest waits only turn a hang into a message, also on a loaded machine.
  const timeouts = { idle: 0, wait: 0, step: 60, drain: 60, ...more.timeouts };
  const config = { nodes: { count, start }, protocol: 'jsonl', ...more, timeouts };
  return { config, noted: () => readFileSync(log, 'utf8').split('\n').filter(Boolean) };
}

/** The events of a search, without those of its orderly iteration unless that was the only one. */
export function explored(out) {
  const { events } = readTrace(join(out, 'trace.jsonl'));
  return events.slice(
    Math.max(
      0,
      events.findIndex(({ iteration }) => iteration === 1),
    ),
  );
}

/** Explores once, in this process. `got` is what the nodes received, as `NODE:TYPE`. */
export async function exploreScript(script, { scheduler, ...more } = {}) {
  const { config, noted } = scripted(script, more);
  const out = scratch();
  const search = { type: faultsFirst, iterations: 1, replays: 0, seed: 1, ...scheduler };
  const result = await explore({ ...config, scheduler: search }, { out });
  const events = explored(out);
  return {
    ...result,
    events,
    noted: noted(),
    got: noted().flatMap(
      (line) =>
        line
          .match(/^(\d+) got .*?"type":"(\w+)"/)
          ?.slice(1)
          .join(':') ?? [],
    ),
    struck: events.filter(({ type }) => type === 'fault'),
    warnings: events.filter(({ level }) => level === 'warn').map(({ message }) => message),
  };
}

export function writeFile(name, content, folder = scratch()) {
  writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  return join(folder, name);
}
