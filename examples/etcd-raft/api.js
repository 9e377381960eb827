import { setTimeout } from 'node:timers/promises';

export const encode = (text) => Buffer.from(text).toString('base64');

/** Calls etcd's JSON gateway, on each of the ports in turn, until a member answers or the tries run out. */
export async function call(ports, path, request, tries) {
  for (let tried = 1; ; tried++) {
    try {
      const url = `http://127.0.0.1:${ports[tried % ports.length]}/v3/${path}`;
      const signal = AbortSignal.timeout(2000);
      const reply = await fetch(url, { method: 'POST', body: JSON.stringify(request), signal });
      if (!reply.ok) throw new Error(await reply.text());
      return await reply.json();
    } catch (error) {
      if (tried === tries) throw error;
      await setTimeout(200);
    }
  }
}
