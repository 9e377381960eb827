import { Client, credentials, Metadata } from '@grpc/grpc-js';
import { STATUS_NAMES, StatusError } from '../../input/grpc/status.ts';
import { readTls, type TlsFiles } from '../../input/pem.ts';

/** Where a listener is, as plain data for the journal. */
export interface Listener {
  /** `host:port` */
  address: string;
  tls?: TlsFiles & { servername?: string };
  credential?: string;
}

export interface ControlClient {
  /** Rejects with a `StatusError`, or with the signal's reason. */
  call(path: string, request: Buffer, seconds: number, signal?: AbortSignal): Promise<Buffer>;
  close(): void;
}

const same = (bytes: Buffer): Buffer => bytes;

export function controlClient({ address, tls, credential }: Listener): ControlClient {
  const material = tls && readTls(tls, 'tls.');
  const security = material
    ? credentials.createSsl(material.ca, material.key, material.cert)
    : credentials.createInsecure();
  const client = new Client(`dns:${address}`, security, {
    // A shared channel would remember an earlier failure, and $http_proxy would get the credential.
    'grpc.use_local_subchannel_pool': 1,
    'grpc.enable_http_proxy': 0,
    'grpc.service_config_disable_resolution': 1,
    'grpc.initial_reconnect_backoff_ms': 100,
    'grpc.max_reconnect_backoff_ms': 250,
    ...(tls?.servername && { 'grpc.ssl_target_name_override': tls.servername }),
  });
  const metadata = new Metadata();
  if (credential) metadata.set('authorization', `Bearer ${credential}`);
  return {
    call: (path, request, seconds, signal) =>
      new Promise((resolve, reject) => {
        signal?.throwIfAborted();
        const deadline = Date.now() + seconds * 1000;
        const cancel = (): void => call.cancel();
        const call = client.makeUnaryRequest(
          path,
          same,
          same,
          request,
          metadata,
          { deadline },
          (error, reply) => {
            signal?.removeEventListener('abort', cancel);
            if (signal?.aborted) reject(signal.reason);
            else if (error) reject(new StatusError(STATUS_NAMES[error.code] ?? 'UNKNOWN', error.details));
            else resolve(reply as Buffer);
          },
        );
        signal?.addEventListener('abort', cancel);
      }),
    close: () => client.close(),
  };
}

export async function callOnce(
  listener: Listener,
  path: string,
  request: Buffer,
  seconds: number,
  signal?: AbortSignal,
): Promise<Buffer> {
  const client = controlClient(listener);
  try {
    return await client.call(path, request, seconds, signal);
  } finally {
    client.close();
  }
}
