export function percentile(values, share) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export const median = (values) => percentile(values, 0.5);

/** Of runs with equal work: all the work over all the time. A median jumps where the machine has two speeds. */
export const overallRate = (rates) => rates.length / rates.reduce((sum, rate) => sum + 1 / rate, 0);

/** Takes each measurement in turn, round after round, so that drift hits all alike. Summarizes each. */
export async function interleaved(rounds, measurements, summarize = median) {
  const samples = Object.fromEntries(Object.keys(measurements).map((name) => [name, []]));
  for (let round = 0; round < rounds; round++) {
    for (const [name, measure] of Object.entries(measurements)) samples[name].push(await measure());
  }
  return Object.fromEntries(Object.entries(samples).map(([name, values]) => [name, summarize(values)]));
}

/** Prints one figure. `met` is undefined for one that has no target. */
export function report(what, figures, target, met) {
  console.log(`  ${what}: ${figures}${target ? ` [target ${target}: ${met ? 'met' : 'MISSED'}]` : ''}`);
}

/** Stands in for a tap test where a helper wants one. Call `end` to run the teardowns. */
export function teardowns() {
  const pending = [];
  return {
    teardown: (work) => pending.unshift(work),
    async end() {
      for (const work of pending.splice(0)) await work();
    },
  };
}
