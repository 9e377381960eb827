import { loadProtos } from '../../input/grpc/protos.ts';
import { framed, frameLength, messageIn, PREFIX } from '../grpc/framing.ts';
import { contentIn } from './frame.ts';
import { Framer, sized } from './framing.ts';
import type { Protocol } from './translator.ts';

/** The messages of a gRPC call. The type is the call's path, and the fields come from `.proto` files. */
export function grpc(protoFiles: readonly string[]): Protocol {
  const methods = protoFiles.length > 0 ? loadProtos(protoFiles) : undefined;

  return ({ limit, call }) =>
    (direction, sink) => {
      const path = call?.path ?? '';
      const method = methods?.get(path);
      const type = direction === 'upstream' ? method?.resolvedRequestType : method?.resolvedResponseType;
      return {
        framer: new Framer(Object.assign(sized(frameLength, limit), { headed: () => true }), sink, limit),
        decode: () => ({ type: path }),
        parse(frame) {
          if (!type) return {};
          const message = type.decode(messageIn(frame.whole(), limit));
          return type.toObject(message, { longs: String, enums: String, defaults: true });
        },
        // Any message may go uncompressed, whatever the call's encoding.
        encode(fields) {
          if (!type) throw new Error(`no .proto file describes ${path}`);
          const unknown = Object.keys(fields as object).find((name) => !type.fields[name]);
          if (unknown) throw new Error(`${type.name} has no field ${unknown}`);
          return framed(type.encode(type.fromObject(fields as object)).finish());
        },
        content: (frame) => contentIn(frame[0] ? framed(messageIn(frame, limit)) : frame, PREFIX),
      };
    };
}
