/** One header. Its name and value hold one character for each byte. */
export interface Field {
  readonly name: string;
  readonly value: string;
  /** How its sender compressed it, which the next hop repeats: by a static index, or by one of these. */
  readonly indexing: number | 'table' | 'none' | 'never';
}

// RFC 7541, appendix A.
const STATIC = `:authority :method=GET :method=POST :path=/ :path=/index.html :scheme=http :scheme=https
  :status=200 :status=204 :status=206 :status=304 :status=400 :status=404 :status=500 accept-charset
  accept-encoding=gzip,_deflate accept-language accept-ranges accept access-control-allow-origin age allow
  authorization cache-control content-disposition content-encoding content-language content-length
  content-location content-range content-type cookie date etag expect expires from host if-match
  if-modified-since if-none-match if-range if-unmodified-since last-modified link location max-forwards
  proxy-authenticate proxy-authorization range referer refresh retry-after server set-cookie
  strict-transport-security transfer-encoding user-agent vary via www-authenticate`;

export const STATIC_FIELDS: readonly Field[] = STATIC.split(/\s+/).map((entry, index) => {
  const [name = '', value = ''] = entry.split('=');
  return { name, value: value.replace('_', ' '), indexing: index + 1 };
});

export function field(name: string, value: string): Field {
  return { name, value, indexing: 'none' };
}

export function firstValue(fields: readonly Field[], name: string): string | undefined {
  for (const each of fields) if (each.name === name) return each.value;
  return undefined;
}

/** Repeated headers are joined with a comma and a space, as Node joins them. */
export function headersOf(fields: readonly Field[]): Record<string, string> {
  const headers: Record<string, string> = Object.create(null);
  for (const { name, value } of fields)
    headers[name] = name in headers ? `${headers[name]}, ${value}` : value;
  return headers;
}

export function withField(fields: readonly Field[], replacement: Field): Field[] {
  return fields.map((each) => (each.name === replacement.name ? replacement : each));
}
