import { show } from '../../core/validate.ts';
import { ARRIVING, Frame, STREAMED } from '../protocols/frame.ts';
import type { MessageAction } from '../rules/actions.ts';
import { added, fieldReader, reaches, withField } from '../rules/fields.ts';
import type { Envelope } from './envelope.ts';

/**
 * Applies a behaviour to a message. False if it has nothing to act on, as `corrupt` has not in a nil. Throws, and
 * changes nothing, if it is wrong for this message.
 */
export function alter(envelope: Envelope, action: MessageAction, now: number, step: number): boolean {
  if (envelope.gone)
    throw new Error(`${action.kind} came after the message had left. Put it first, or use all()`);
  try {
    return apply(envelope, action, now, step);
  } catch (error) {
    if (error !== STREAMED) throw error;
    envelope.reader.problem(
      `${action.kind} passed over a ${envelope.type} that streams, as it needs all of it`,
    );
    return false;
  }
}

/** The number of bytes that `corrupt` can choose among. */
export function contentSize({ frame, codec, bytes }: Envelope): number {
  if (frame.state === 'streamed') return 0;
  frame.whole();
  return codec.content(bytes)?.bytes.length ?? 0;
}

function apply(envelope: Envelope, action: MessageAction, now: number, step: number): boolean {
  const { frame, codec, fate } = envelope;
  switch (action.kind) {
    case 'set':
      return change(envelope, Object.keys(action.values), (name) => action.values[name]);
    case 'increment':
      return change(envelope, Object.keys(action.amounts), (name) =>
        sum(envelope, name, action.amounts[name] ?? 0),
      );
    case 'corrupt':
      return corrupt(envelope, action.offset ?? 0);
    case 'respond': {
      const answer = codec.respond?.(action.response, envelope.parsed());
      return envelope.mark({ answer, isAnswered: answer !== undefined }).isAnswered;
    }
    case 'delay': {
      const { seconds, steps, overtake } = action;
      if (overtake && frame.state === 'arriving') throw ARRIVING;
      const { overtaken } = envelope.mark({
        due: seconds === undefined ? fate.due : Math.max(fate.due, now) + seconds,
        dueStep: steps === undefined ? fate.dueStep : Math.max(fate.dueStep, step) + steps,
        // The start of a message cannot be parted from the rest.
        overtaken: fate.overtaken || (overtake && frame.state === 'whole' && !codec.ordered),
      });
      return overtaken || steps === undefined;
    }
    case 'duplicate':
      frame.whole();
      envelope.mark({ copies: fate.copies + action.copies });
      return true;
    case 'drop':
      envelope.mark({ dropped: true });
      return true;
    default:
      envelope.mark({ ending: action.kind });
      return true;
  }
}

function sum(envelope: Envelope, name: string, amount: number | bigint): unknown {
  const value = fieldReader(name)(envelope.parsed());
  const result = added(value, amount);
  if (result === undefined)
    throw new Error(`cannot increment ${name} of ${envelope.type}, which is ${show(value)}`);
  return result;
}

function change(envelope: Envelope, names: string[], newValue: (name: string) => unknown): boolean {
  const { codec, frame } = envelope;
  const before = envelope.parsed();
  if (!names.every((name) => reaches(before, name))) return false;
  const fields = names.reduce((so, name) => withField(so, name, newValue(name)), before);
  const bytes = codec.encode(fields, frame);
  if (!bytes) return false;
  envelope.rewrite(fields, bytes);
  return true;
}

/** The lowest bit, as flipping that makes no line break out of text. */
function corrupt(envelope: Envelope, offset: number): boolean {
  envelope.frame.whole();
  const content = envelope.codec.content(envelope.bytes);
  if (!content?.bytes.length) return false;
  const bytes = Buffer.from(content.bytes);
  const at = offset % bytes.length;
  bytes[at] = (bytes[at] as number) ^ 1;
  envelope.mark({ output: new Frame(content.replace(bytes)) });
  return true;
}
