import { parsed } from '../core/validate.ts';

/** An amount in bytes, or a percentage of a whole that is known only when the fault starts. */
export type Share = { bytes: number } | { percent: number };

const AMOUNT = /^(\d+(?:\.\d+)?|\.\d+) ?([a-z/%]*)$/i;
const LARGEST = 2 ** 50;

export const pathSchema = parsed<string, string>('a path', (value) =>
  typeof value === 'string' && /^[^\0]{1,4096}$/.test(value) ? value : undefined,
);

export const percentSchema = percentUpTo(100);

export const byteSize = parsed<number | string, number>(
  "a number of bytes, or a size such as '64KB' or '1MiB'",
  toBytes,
).meta({ type: ['integer', 'string'] });

export const sizeSchema = parsed<number | string, number>(
  "a size above 0: bytes, or a string such as '500MB' or '2GiB'",
  (value) => toBytes(value) || undefined,
);

export const shareSchema = parsed<number | string, Share>(
  "a size such as '500MB' or '2GiB', or a share such as '80%'",
  (value) => {
    const [amount, unit] = split(value);
    if (unit === '%') return amount > 0 && amount <= 100 ? { percent: amount } : undefined;
    // A bare 80 is more likely a percentage than a number of bytes.
    const bytes = unit === '' && amount <= 100 ? undefined : toBytes(value);
    return bytes ? { bytes } : undefined;
  },
);

/** In bytes a second, from `least` to `most`. A size is so many bytes in each second. */
export function rateSchema(
  range: string,
  least: number,
  most = LARGEST,
): ReturnType<typeof parsed<number | string, number>> {
  const expected = `a rate ${range}, in bits as in '1mbit' or in bytes as in '500kB/s'`;
  return parsed<number | string, number>(expected, (value) => {
    const [amount, unit] = split(value);
    const [, prefix = '', kind] = unit.match(/^([kmg]i?)?(bit|bit\/s|b\/s)$/i) ?? [];
    // tc reads `mbps` as megabytes and most people as megabits, so that is refused, and `Mb/s` with it.
    if (kind?.startsWith('b/')) return undefined;
    const bytes = kind
      ? Math.round((amount * factorOf(prefix)) / (/bit/i.test(kind) ? 8 : 1))
      : toBytes(value);
    return bytes !== undefined && bytes >= least && bytes <= most ? bytes : undefined;
  }).meta({ type: ['integer', 'string'] });
}

export function percentUpTo(most: number): ReturnType<typeof parsed<number | string, number>> {
  return parsed(`a percentage above 0 and up to ${most}, such as 30 or '30%'`, (value) => {
    const [amount, unit] = split(value);
    return ['', '%'].includes(unit) && amount > 0 && amount <= most ? amount : undefined;
  });
}

export function bytesOf(share: Share, whole: number): number {
  return 'bytes' in share ? share.bytes : Math.floor((whole * share.percent) / 100);
}

export function formatSize(bytes: number): string {
  return scaled(bytes, 'B');
}

export function formatBits(bytesPerSecond: number): string {
  return `${scaled(bytesPerSecond * 8, 'bit')}/s`;
}

function scaled(amount: number, unit: string): string {
  const power = Math.max(0, Math.min(4, Math.floor(Math.log10(amount) / 3)));
  return `${Number((amount / 1000 ** power).toPrecision(3))} ${['', 'k', 'M', 'G', 'T'][power]}${unit}`;
}

function toBytes(value: unknown): number | undefined {
  const [amount, unit] = split(value);
  const [whole, prefix = ''] = unit.match(/^([kmgt]i?)?b?$/i) ?? [];
  const bytes = Math.round(amount * factorOf(prefix));
  return whole !== undefined && bytes >= 0 && bytes <= LARGEST ? bytes : undefined;
}

function factorOf(prefix: string): number {
  return (prefix.length === 2 ? 1024 : 1000) ** ('kmgt'.indexOf(prefix.toLowerCase()[0] ?? '-') + 1);
}

function split(value: unknown): [amount: number, unit: string] {
  if (typeof value === 'number') return [value, ''];
  const [, amount, unit = ''] = (typeof value === 'string' && value.trim().match(AMOUNT)) || [];
  return [Number(amount), unit];
}
