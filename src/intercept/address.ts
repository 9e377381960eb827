import { parsed } from '../core/validate.ts';

export interface Address {
  host: string;
  port: number;
}

/** A port by itself is on loopback. */
export const addressSchema = parsed<string, Address>(
  'HOST:PORT, such as 127.0.0.1:6379 or [::1]:6379',
  (value) => {
    const [, inBrackets, name, port] =
      /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(`${value}`.trim()) ?? [];
    return Number(port) < 65_536
      ? { host: inBrackets ?? (name || '127.0.0.1'), port: Number(port) }
      : undefined;
  },
);

export function showAddress({ host, port }: Address): string {
  return `${host.includes(':') ? `[${host}]` : host}:${port}`;
}
