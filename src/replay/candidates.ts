/**
 * Yields simpler forms of a value, and is told of each whether it still failed. It goes on from the last
 * that did. It runs nothing, so the same answers give the same candidates.
 */
export type Candidates<Value> = Generator<Value, void, boolean>;

/**
 * Delta debugging by complements: leaves out halves, then quarters, down to single items, until no single
 * item can go. Finding k items among n takes about 2k log2(n) candidates. The empty list is never one.
 */
export function* removals<Item>(items: readonly Item[]): Candidates<Item[]> {
  let kept = [...items];
  for (let size = 2 ** Math.ceil(Math.log2(kept.length) - 1); kept.length > 1; size = Math.ceil(size / 2)) {
    let removed = false;
    // From the end, as what follows the cause is the likeliest to be idle.
    for (let start = (Math.ceil(kept.length / size) - 1) * size; start >= 0; start -= size) {
      const candidate = kept.toSpliced(start, size);
      if (candidate.length === 0 || !(yield candidate)) continue;
      kept = candidate;
      removed = true;
    }
    if (size === 1 && !removed) return;
  }
}

/** Smaller amounts down to `least`, boldest first. It stops within a factor of two of what is needed. */
export function* reductions(amount: number, least: number): Candidates<number> {
  for (let left = amount; left >= 2 * least; ) {
    const bold = Math.max(least, left / 16);
    if (yield bold) {
      left = bold;
      continue;
    }
    for (const milder of [left / 4, left / 2]) if (milder > bold && (yield milder)) return;
    return;
  }
}

/** The candidates of one part, each put back into the whole. Returns the last whole that failed. */
export function* within<Part, Whole>(
  parts: Candidates<Part>,
  rebuild: (part: Part) => Whole,
): Generator<Whole, Whole | undefined, boolean> {
  let kept: Whole | undefined;
  for (let next = parts.next(); !next.done; ) {
    const whole = rebuild(next.value);
    const failed = yield whole;
    if (failed) kept = whole;
    next = parts.next(failed);
  }
  return kept;
}
