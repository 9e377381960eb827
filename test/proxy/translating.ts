// Drives a translator with no sockets.
import * as z from 'zod';
import { alter } from '../../src/proxy/messages/alter.ts';
import { depart, translate } from '../../src/proxy/messages/translate.ts';
import { loadProtocol, translatorShape } from '../../src/proxy/protocols/index.ts';
import { Budget, Share } from '../../src/proxy/transport/budget.ts';

export const bytes = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
export const load = (name, options = {}) => loadProtocol(name, z.object(translatorShape).parse(options), '.');
export const set = (values) => ({ kind: 'set', values });

/** The pieces of `input` between these offsets. */
export function cut(input, cuts) {
  const whole = Buffer.from(input);
  const edges = [...new Set([0, whole.length, ...cuts.map((at) => at % (whole.length + 1))])].sort(
    (a, b) => a - b,
  );
  return edges.slice(0, -1).map((start, index) => whole.subarray(start, edges[index + 1]));
}

/** Feeds a connection, cut at these offsets, and gathers whole messages. `before` goes upstream first. */
export function read(protocol, input, { direction = 'upstream', cuts = [], limit = 1e6, before, path } = {}) {
  const [parcels, problems] = [[], []];
  const translation = { protocol, limit, peers: ['h:1', 'h:2'], problem: (what) => problems.push(what) };
  const open = translate(translation, { opener: 'unknown', listener: 0, call: { path } });
  const [up, down] = ['upstream', 'downstream'].map(
    (way) =>
      open(way, {
        share: new Share(new Budget(), way, () => {}),
        isFull: () => false,
        wants: () => 'whole',
        proceed() {},
        take: (parcel) => (way === direction ? parcels.push(parcel) : depart(parcel)),
      }).codec.framer,
  );
  if (before) up.read(Buffer.from(before));
  const framer = direction === 'upstream' ? up : down;
  for (const piece of cut(input, cuts)) framer.read(piece);
  framer.end();
  const envelopes = parcels.flatMap(({ envelope }) => envelope ?? []);
  const messages = envelopes.map((envelope) => ({
    type: envelope.type,
    fields: envelope.read(() => settled(envelope.fields)),
  }));
  return {
    envelopes,
    messages,
    problems,
    output: Buffer.concat(parcels.map((parcel) => parcel.frame.bytes)),
  };
}

/** With every field read. */
function settled(fields) {
  const isPlain = fields && Object.getPrototypeOf(fields) === Object.prototype;
  return isPlain
    ? Object.fromEntries(Object.entries(fields).map(([name, value]) => [name, settled(value)]))
    : fields;
}

export function changed(protocol, input, action, options) {
  const [envelope] = read(protocol, input, options).envelopes;
  alter(envelope, action, 0, 0);
  return envelope.bytes;
}
