import { unzipSync } from 'node:zlib';
import protobuf from 'protobufjs';
import { InputError, messageOf } from '../../core/errors.ts';
import { framer, sized } from '../framing.ts';
import type { Direction, Protocol } from '../translator.ts';

const PREFIX = 5;

type Methods = Map<string, Record<Direction, protobuf.Type>>;

/** The messages of a gRPC call. The type is the call's path, and the fields come from `.proto` files. */
export function grpc(protoFiles: readonly string[]): Protocol {
  const methods = loadMethods(protoFiles);
  const lengthOf = (start: Buffer): number | undefined =>
    start.length < PREFIX ? undefined : PREFIX + start.readUInt32BE(1);

  return ({ limit, call }) =>
    (direction, sink) => {
      const path = call?.path ?? '';
      const type = methods.get(path)?.[direction];
      return {
        ...framer(sized(lengthOf, limit), sink, limit),
        decode(frame) {
          if (!type) return { type: path, fields: {} };
          const body = frame.subarray(PREFIX);
          const plain = frame[0] ? unzipSync(body, { maxOutputLength: limit }) : body;
          const fields = type.toObject(type.decode(plain), { longs: String, enums: String, defaults: true });
          return { type: path, fields };
        },
        // Any message may go uncompressed, whatever the call's encoding.
        encode(fields) {
          if (!type) throw new Error(`no .proto file describes ${path}`);
          const unknown = Object.keys(fields as object).find((name) => !type.fields[name]);
          if (unknown) throw new Error(`${type.name} has no field ${unknown}`);
          const body = type.encode(type.fromObject(fields as object)).finish();
          const prefix = Buffer.alloc(PREFIX);
          prefix.writeUInt32BE(body.length, 1);
          return Buffer.concat([prefix, body]);
        },
        payload: (frame) => [PREFIX, frame.length],
      };
    };
}

function loadMethods(files: readonly string[]): Methods {
  const methods: Methods = new Map();
  const visit = (node: protobuf.ReflectionObject): void => {
    if (node instanceof protobuf.Service) {
      for (const { name, resolvedRequestType, resolvedResponseType } of node.methodsArray) {
        methods.set(`/${node.fullName.slice(1)}/${name}`, {
          upstream: resolvedRequestType as protobuf.Type,
          downstream: resolvedResponseType as protobuf.Type,
        });
      }
    } else if (node instanceof protobuf.Namespace) node.nestedArray.forEach(visit);
  };
  try {
    visit(new protobuf.Root().loadSync([...files], { keepCase: true }).resolveAll());
  } catch (error) {
    throw new InputError(`cannot load ${files.join(', ')}: ${messageOf(error)}`);
  }
  return methods;
}
