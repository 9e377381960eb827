import { StringDecoder } from 'node:string_decoder';

/** In characters. The rest of a longer line is dropped, so that a log with no line ends cannot fill memory. */
export const LONGEST_LINE = 64 * 1024;

/** Returns a function that takes the next bytes, and gives the lines that they complete. */
export function lineSplitter(midLine = false): (bytes: Buffer) => string[] {
  const decoder = new StringDecoder();
  let pending = '';
  let dropFirst = midLine;
  return (bytes) => {
    const text = decoder.write(bytes);
    // A writer that does not append leaves a hole, which reads as zeros, where its log was truncated.
    const lines = (pending === '' ? text.replace(/^[\0\uFEFF]+/, '') : text).split('\n');
    if (pending.length < LONGEST_LINE) lines[0] = pending + lines[0];
    else lines[0] = pending;
    pending = (lines.pop() as string).slice(0, LONGEST_LINE);
    if (dropFirst && lines.shift() !== undefined) dropFirst = false;
    return lines.map((line) =>
      line.slice(0, Math.min(LONGEST_LINE, line.length - Number(line.endsWith('\r')))),
    );
  };
}
