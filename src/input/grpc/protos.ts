import { existsSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import protobuf from 'protobufjs';
import protojson from 'protobufjs/ext/protojson.js';
import { InputError, messageOf } from '../../core/errors.ts';
import type { Catalog, Method } from './catalog.ts';

/** Every method in the files, by its full name. An import is looked for beside its file, then in each folder above. */
export function loadProtos(files: readonly string[]): Map<string, protobuf.Method> {
  const root = new protobuf.Root();
  root.resolvePath = (origin, target) => (origin ? findImport(origin, target) : target);
  const missing = files.find((file) => !existsSync(file));
  if (missing) throw new InputError(`cannot read ${missing}: there is no such file`);
  try {
    root.loadSync(
      files.map((file) => resolve(file)),
      { keepCase: true },
    );
    root.resolveAll();
  } catch (error) {
    throw new InputError(`cannot load ${files.join(', ')}: ${messageOf(error)}`);
  }
  const methods = new Map(methodsIn(root));
  if (methods.size === 0) throw new InputError(`${files.join(', ')} defines no service`);
  return methods;
}

/** The files speak only for the services that they define, as a server may have others. */
export function protoCatalog(files: readonly string[]): Catalog {
  const methods = new Map([...loadProtos(files)].map(([path, method]) => [path, describe(method)]));
  return { methods, complete: false };
}

function describe({ requestStream, responseStream, resolvedResponseType }: protobuf.Method): Method {
  const type = resolvedResponseType as protobuf.Type;
  return {
    requestStream: requestStream === true,
    responseStream: responseStream === true,
    encode: (json) => Buffer.from(type.encode(protojson.fromJsonString(type, json)).finish()),
  };
}

function methodsIn(namespace: protobuf.NamespaceBase): [string, protobuf.Method][] {
  return namespace.nestedArray.flatMap((part): [string, protobuf.Method][] => {
    if (part instanceof protobuf.Service)
      return part.methodsArray.map((method) => [`/${part.fullName.slice(1)}/${method.name}`, method]);
    return part instanceof protobuf.Namespace ? methodsIn(part) : [];
  });
}

function findImport(origin: string, target: string): string | null {
  for (let folder = dirname(origin); ; folder = dirname(folder)) {
    if (existsSync(join(folder, target))) return join(folder, target);
    if (folder === dirname(folder)) break;
  }
  if (target in protobuf.common) return target;
  // Most imports that are hard to find, such as google/api/annotations.proto, only define options. If a type
  // from one is used, resolving fails and names it.
  return null;
}
