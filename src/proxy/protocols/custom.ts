import { InputError } from '../../core/errors.ts';
import { show } from '../../core/validate.ts';
import { contentIn, type Frame } from './frame.ts';
import { Framer, sized } from './framing.ts';
import type { Connection, Decoded, Direction, Protocol, Translator } from './translator.ts';

export type TranslatorSource =
  | Translator
  | ((connection: Pick<Connection, 'peers' | 'identify'> & { direction: Direction }) => Translator);

/** A user's own translator. */
export function custom(source: unknown, name: string): Protocol {
  const make = (connection: Pick<Connection, 'peers' | 'identify'>, direction: Direction): Translator =>
    typeof source === 'function' ? source({ ...connection, direction }) : (source as Translator);
  const sample = make({ peers: [], identify: () => {} }, 'upstream');
  if (typeof sample?.frame !== 'function' || typeof sample.decode !== 'function')
    throw new InputError(
      `${name}: expected a translator with the functions frame and decode, got ${show(sample)}`,
    );

  return ({ limit, peers, identify }) =>
    (direction, sink) => {
      const translator = make({ peers, identify }, direction);
      const types = new WeakMap<Frame, string>();
      return {
        // `indexOf(delimiter) + 1` gives 0 for a message that is not whole yet.
        framer: new Framer(
          sized((bytes) => translator.frame(bytes) || undefined, limit),
          sink,
          limit,
        ),
        decode(frame): Decoded | undefined {
          const decoded = translator.decode(frame.bytes);
          if (!decoded) return undefined;
          if (typeof decoded.type !== 'string') throw new Error(`decode gave the type ${show(decoded.type)}`);
          types.set(frame, decoded.type);
          return { ...decoded, fields: decoded.fields ?? null };
        },
        parse: (frame) => translator.decode(frame.bytes)?.fields,
        encode(fields, frame) {
          if (!translator.encode) throw new Error(`${name} has no encode function`);
          return Buffer.from(translator.encode({ type: types.get(frame) as string, fields }, frame.bytes));
        },
        content: (frame) => contentIn(frame, 0),
      };
    };
}
