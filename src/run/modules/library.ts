type Exports = Record<string, unknown>;

/** What users' modules and expressions may import. It comes from rooms that import this one, and so is handed over. */
export const offered: { library: Exports; profiles: Record<string, Exports> } = { library: {}, profiles: {} };

export function offerToModules(parts: Partial<typeof offered>): void {
  Object.assign(offered, parts);
}
