import { fault, hold } from './gremlins.ts';

/** Holds a fault that takes an options object. Gives the function that ends it, which resolves to its log. */
export async function inject(t, name, options, more = {}) {
  const { running } = await hold(t, fault(name, { duration: 600, ...options }), more);
  return async () => {
    running.kill('SIGTERM');
    return (await running).stderr;
  };
}
