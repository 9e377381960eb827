import { get } from 'node:http';
import { text } from 'node:stream/consumers';

/** One request to a node of the demo's store. Rejects unless it succeeds in time. */
export function ask(port: number, path: string, seconds = 0.5): Promise<string> {
  return new Promise((resolve, reject) => {
    const options = { host: '127.0.0.1', port, path, signal: AbortSignal.timeout(seconds * 1000) };
    get(options, (response) => {
      if (response.statusCode !== 200) reject(new Error(`status ${response.statusCode}`));
      text(response).then(resolve, reject);
    }).on('error', reject);
  });
}
