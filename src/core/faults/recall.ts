// A trace cannot hold a function, such as the one that finds the leader. So those that a module hands to
// gremlins while it loads are listed, and a replay that loads the same module finds them under the same keys.

const remembered = new Map<string, unknown>();
let origin: string | undefined;

/** Runs `load`, and lists under `name` all that is remembered meanwhile. Tells whether there was any. */
export async function remembering(name: string, load: () => unknown): Promise<boolean> {
  const outer = origin;
  origin = name;
  try {
    await load();
  } finally {
    origin = outer;
  }
  return [...remembered.keys()].some((key) => key.startsWith(`${name}: `));
}

/** The key for a trace. There is none for what is made later, as a replay would not make it again. */
export function remember(label: string, value: unknown): string | undefined {
  if (origin === undefined) return undefined;
  for (let count = 1; ; count++) {
    const key = `${origin}: ${label} #${count}`;
    if (!remembered.has(key)) remembered.set(key, value);
    if (remembered.get(key) === value) return key;
  }
}

/** `kind` is the first word of the label, so that an edited trace cannot pass one thing off as another. */
export function recall<Value>(kind: string, key: string | undefined): Value | undefined {
  return key?.split(': ')[1]?.startsWith(`${kind} `) ? (remembered.get(key) as Value | undefined) : undefined;
}
