import { parseJson } from '../../config/json.ts';
import { fieldReader } from '../fields.ts';
import type { Decoded } from '../translator.ts';

const readSender = fieldReader('from');

export function jsonDecoder(typeField: string): (text: string) => Decoded {
  const readType = fieldReader(typeField);
  return (text) => {
    const fields = parseJson(text);
    const from = readSender(fields);
    return {
      type: String(readType(fields) ?? 'message'),
      fields,
      from: Number.isInteger(from) ? (from as number) : undefined,
    };
  };
}
