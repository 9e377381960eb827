export type Verdict = 'passed' | 'failed' | 'inconclusive';

declare module '../core/events.ts' {
  interface Events {
    /** One try of a health check. `at` is when it ended. */
    probe: { probe: string; ok: boolean; latency: number; error?: string };
    /** The system was healthy again, `after` seconds from the end of the fault inside this path. */
    recovered: { probe: string; after: number };
    /**
     * A health check failed the run, after `limit` seconds. A probe has its `period`. `check` is missing
     * for a function, and for a URL that may hold a secret: a replay has to `recall` those.
     */
    unhealthy: {
      probe: string;
      check?: string | string[];
      recall?: string;
      limit: number;
      timeout: number;
      period?: number;
    };
    /**
     * A proxy began: `gremlins proxy` with these `options`, or the trigger that a replay can `recall`. `rules` is
     * the text of its rules file.
     */
    proxy: { listen: string; options?: object; recall?: string; rules?: string };
    /** The command after `--` began. */
    command: { command: string[] };
    /** The `--check` command ended. `output` is the end of what it printed. */
    check: { command: string; verdict: Verdict; error?: string; took: number; output: string };
  }
}
