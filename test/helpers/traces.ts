import { writeFileSync } from 'node:fs';

export const HEADER = {
  format: 'gremlins-trace',
  version: 1,
  gremlins: '0.1.0',
  host: 'db1',
  startedAt: '2026-03-01T10:00:00.000Z',
  run: 'abc',
  seed: 7,
  modules: [],
  part: 1,
};

export const jsonLines = (values) => values.map((value) => `${JSON.stringify(value)}\n`).join('');

export function writeTrace(file, events, header = {}) {
  writeFileSync(file, jsonLines([{ ...HEADER, ...header }, ...events]));
  return file;
}

/** The four events of a built-in that held from `at` for `duration`. */
export function faultEvents({ at = 0, duration = 0, name = 'pause', path = `${name}#${at}`, ...rest } = {}) {
  const { builtin = 'pauseDaemons', parameters = { targets: ['db'], duration }, label = 'db (pid 5)' } = rest;
  const effect = { effect: 'pause', id: `e${at}`, summary: `pause ${label}` };
  return [
    { at, path, type: 'start', name, builtin, parameters },
    { at, path, type: 'applied', ...effect, hits: [{ label }], duration },
    { at: at + duration, path, type: 'reverted', ...effect },
    { at: at + duration, path, type: 'end', name, outcome: 'ok' },
  ];
}
