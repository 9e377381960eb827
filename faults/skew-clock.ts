import { defineFault } from '../src/core/define.ts';
import { type Duration, duration } from '../src/core/duration.ts';
import { options, parsed } from '../src/core/validate.ts';
import { lazyEffect } from '../src/host/lazy-effect.ts';

const SMALLEST = 0.01;

const offset = parsed<Duration, number>("a time from 10ms to 365d, such as '+5m' or '-250ms'", (value) => {
  const text = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
  const { data: seconds = 0 } = duration.safeParse(text.replace(/^[+-]/, ''));
  if (seconds < SMALLEST) return undefined;
  return text.startsWith('-') ? -seconds : seconds;
});

export const skewClock = defineFault({
  name: 'skewClock',
  summary: "Step the host's clock and hold time synchronisation off, then restore both.",
  parameters: options({
    offset: offset.describe("ahead, as in '+5m', or back, as in '-250ms'"),
    duration: duration.describe('how long it lasts'),
  }),
  // A reboot takes the time from the hardware clock, which a step does not touch.
  effect: lazyEffect({ kind: 'skew-clock', namespaces: ['pid'] }, () => import('../src/host/skew.ts')),
});
