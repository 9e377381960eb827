import { setTimeout } from 'node:timers/promises';

/** Resolves to the first truthy answer. The limit is generous, as it only turns a hang into a message. */
export async function until(what, ask, seconds = 60) {
  const end = performance.now() + seconds * 1000;
  for (;;) {
    const answer = await ask();
    if (answer) return answer;
    if (performance.now() > end) throw new Error(`timed out waiting until ${what}`);
    await setTimeout(10);
  }
}
