import { constants } from 'node:os';
import { parsed } from '../../core/validate.ts';

const NUMBERS: Record<string, number> = { ...constants.signals };
/** These stop or wake a process, or do nothing, so a kill would leave it frozen or fail. */
const NOT_FATAL = ['STOP', 'TSTP', 'TTIN', 'TTOU', 'CONT', 'CHLD', 'URG'].map(
  (name) => NUMBERS[`SIG${name}`],
);

export const signalSchema = parsed<string | number, number>(
  "a signal that ends a process, such as 'SIGKILL', 'TERM' or 9",
  (value) => {
    const text =
      typeof value === 'string' || typeof value === 'number' ? String(value).trim().toUpperCase() : '';
    const number = /^\d+$/.test(text) ? Number(text) : NUMBERS[text.startsWith('SIG') ? text : `SIG${text}`];
    return number && number <= 64 && !NOT_FATAL.includes(number) ? number : undefined;
  },
);

export function signalName(signal: number): string {
  return Object.keys(NUMBERS).find((name) => NUMBERS[name] === signal) ?? `signal ${signal}`;
}
