// The entry of the one bundle that the command, the library and the profiles share. Each part is
// evaluated when it is first asked for.

export const library = (): typeof import('./index.ts') => require('./index.ts');
export const commandLine = (): typeof import('./cli/main.ts') => require('./cli/main.ts');
export const profile = (name: string): Record<string, unknown> => require(`../profiles/${name}.ts`);
