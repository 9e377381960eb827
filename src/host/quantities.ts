import { parsed } from '../core/validate.ts';

/** An amount in bytes, or a percentage of a whole that is known only when the fault starts. */
export type Share = { bytes: number } | { percent: number };

const AMOUNT = /^(\d+(?:\.\d+)?|\.\d+) ?([a-z/%]*)$/i;
const LARGEST = 2 ** 50;

export const pathSchema = parsed<string, string>('a path', (value) =>
  typeof value === 'string' && /^[^\0]{1,4096}$/.test(value) ? value : undefined,
);

export const percentSchema = percentUpTo(100);

export const sizeSchema = parsed<number | string, number>(
  "a size above 0: bytes, or a string such as '500MB' or '2GiB'",
  toBytes,
);

export const shareSchema = parsed<number | string, Share>(
  "a size such as '500MB' or '2GiB', or a share such as '80%'",
  (value) => {
    const [amount, unit] = split(value);
    if (unit === '%') return amount > 0 && amount <= 100 ? { percent: amount } : undefined;
    // A bare 80 is more likely a percentage than a number of bytes.
    const bytes = unit === '' && amount <= 100 ? undefined : toBytes(value);
    return bytes === undefined ? undefined : { bytes };
  },
);

/** In bytes a second. tc reads `mbps` as megabytes and most people as megabits, so that spelling is refused. */
export const rateSchema = parsed<string, number>(
  "a rate from 8kbit to 100gbit, in bits as in '1mbit' or in bytes as in '500kB/s'",
  (value) => {
    const [amount, unit] = split(value);
    const [, prefix = '', kind = ''] = unit.match(/^([kmg]i?)?(bit|bit\/s|b\/s)$/i) ?? [];
    // `Mb/s` has both readings too.
    if (kind === '' || kind.startsWith('b/')) return undefined;
    const bytes = Math.round((amount * factorOf(prefix)) / (kind.includes('/') && kind.length === 3 ? 1 : 8));
    return bytes >= 1000 && bytes <= 12.5e9 ? bytes : undefined;
  },
);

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
  return whole !== undefined && bytes > 0 && bytes <= LARGEST ? bytes : undefined;
}

function factorOf(prefix: string): number {
  return (prefix.length === 2 ? 1024 : 1000) ** ('kmgt'.indexOf(prefix.toLowerCase()[0] ?? '-') + 1);
}

function split(value: unknown): [amount: number, unit: string] {
  if (typeof value === 'number') return [value, ''];
  const [, amount, unit = ''] = (typeof value === 'string' && value.trim().match(AMOUNT)) || [];
  return [Number(amount), unit];
}
