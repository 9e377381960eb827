import protobuf from 'protobufjs';
import { bigintAsText } from '../../core/validate.ts';
import type { Alteration } from './spec.ts';

/** The base protocol, as Datadog's chaos-controller speaks it. Nothing is added to its messages. */
export interface BaseSpec {
  endpoints: {
    targetEndpoint: string;
    alterations: { errorToReturn: string; overrideToReturn: string; queryPercent: number }[];
  }[];
}

/** A disruption that ends by itself `lease` seconds after the last `Hold` or `Renew`. */
export interface LeasedSpec {
  id: string;
  seed: number;
  lease: number;
  endpoints: Alteration[];
}

/** The answer to `Renew` and `Release`. `hits` is missing when the listener does not know the disruption. */
export interface Standing {
  held: boolean;
  hits?: number[];
}

const { root } = protobuf.parse(`
  syntax = "proto3";
  message DisruptionSpec { repeated EndpointSpec endpoints = 1; }
  message EndpointSpec { string targetEndpoint = 1; repeated AlterationSpec alterations = 2; }
  message AlterationSpec { string errorToReturn = 1; string overrideToReturn = 2; int32 queryPercent = 3; }
  message StringValue { string value = 1; }
`);
const baseSpec = root.lookupType('DisruptionSpec');
const text = root.lookupType('StringValue');

export const EMPTY: Buffer = Buffer.alloc(0);

export function encodeBase(spec: BaseSpec): Buffer {
  return Buffer.from(baseSpec.encode(spec).finish());
}

export function decodeBase(bytes: Buffer): BaseSpec {
  return baseSpec.toObject(baseSpec.decode(bytes), { defaults: true }) as BaseSpec;
}

/** The extensions' messages are JSON in a `google.protobuf.StringValue`. */
export function encodeJson(value: unknown): Buffer {
  return Buffer.from(text.encode({ value: JSON.stringify(value, bigintAsText) }).finish());
}

export function decodeJson(bytes: Buffer): unknown {
  return JSON.parse(text.toObject(text.decode(bytes), { defaults: true }).value);
}
