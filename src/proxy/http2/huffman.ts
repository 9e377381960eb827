// The length in bits of each byte's code, from RFC 7541, appendix B. The code is canonical, so that
// the lengths determine it.
// biome-ignore format: sixteen bytes to a row
const LENGTHS = [
  13, 23, 28, 28, 28, 28, 28, 28, 28, 24, 30, 28, 28, 30, 28, 28,
  28, 28, 28, 28, 28, 28, 30, 28, 28, 28, 28, 28, 28, 28, 28, 28,
   6, 10, 10, 12, 13,  6,  8, 11, 10, 10,  8, 11,  8,  6,  6,  6,
   5,  5,  5,  6,  6,  6,  6,  6,  6,  6,  7,  8, 15,  6, 12, 10,
  13,  6,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,  7,
   7,  7,  7,  7,  7,  7,  7,  7,  8,  7,  8, 13, 19, 13, 14,  6,
  15,  5,  6,  5,  6,  5,  6,  6,  6,  5,  7,  7,  6,  6,  6,  5,
   6,  7,  6,  5,  5,  6,  7,  7,  7,  7,  7, 15, 11, 14, 13, 28,
  20, 22, 20, 20, 22, 22, 22, 23, 22, 23, 23, 23, 23, 23, 24, 23,
  24, 24, 22, 23, 24, 23, 23, 23, 23, 21, 22, 23, 22, 23, 23, 24,
  22, 21, 20, 22, 22, 23, 23, 21, 23, 22, 22, 24, 21, 22, 23, 23,
  21, 21, 22, 21, 23, 22, 23, 23, 20, 22, 22, 22, 23, 22, 22, 23,
  26, 26, 20, 19, 22, 23, 22, 25, 26, 26, 26, 27, 27, 26, 24, 25,
  19, 21, 26, 27, 27, 26, 27, 24, 21, 21, 26, 26, 28, 27, 27, 27,
  20, 24, 20, 21, 22, 21, 21, 23, 22, 22, 25, 25, 24, 24, 26, 23,
  26, 27, 26, 26, 27, 27, 27, 27, 27, 28, 27, 27, 27, 27, 27, 26,
];
const LONGEST = 30;

const BYTES_BY_CODE = Uint8Array.from(
  [...LENGTHS.keys()].sort((a, b) => (LENGTHS[a] as number) - (LENGTHS[b] as number) || a - b),
);
const CODES_OF_LENGTH = Uint8Array.from(
  { length: LONGEST + 1 },
  (_, length) => LENGTHS.filter((each) => each === length).length,
);

/** Undefined for input that is not a whole number of codes followed by proper padding. */
export function decodeHuffman(input: Buffer, start: number, end: number): string | undefined {
  const output = Buffer.allocUnsafe(Math.ceil(((end - start) * 8) / 5));
  let written = 0;
  let length = 0;
  // The place of the bits so far among the codes of their length, and how many codes are shorter.
  let rank = 0;
  let shorter = 0;
  for (let at = start; at < end; at++) {
    const byte = input[at] as number;
    for (let shift = 7; shift >= 0; shift--) {
      if (++length > LONGEST) return undefined;
      rank = rank * 2 + ((byte >> shift) & 1);
      const count = CODES_OF_LENGTH[length] as number;
      if (rank < count) {
        output[written++] = BYTES_BY_CODE[shorter + rank] as number;
        length = rank = shorter = 0;
      } else {
        rank -= count;
        shorter += count;
      }
    }
  }
  const padding = (1 << length) - 1;
  if (length > 7 || ((input[end - 1] as number) & padding) !== padding) return undefined;
  return output.toString('latin1', 0, written);
}
