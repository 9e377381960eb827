import { run, SHARED_NODE, SHARED_ROOT } from './processes.ts';

/**
 * Whether each echo server answers, from `host`. A probe is `[protocol, address, port]`. Only silence
 * takes the whole of `seconds`, so give a long time where an answer is expected.
 */
export async function answers(host, probes, seconds = 0.5) {
  const command = [
    SHARED_NODE,
    `${SHARED_ROOT}/test/fixtures/probe.js`,
    JSON.stringify(probes),
    String(seconds),
  ];
  return JSON.parse(await run(command, { host }));
}

export async function reaches(host, address, port, seconds = 20) {
  return (await answers(host, [['tcp', address, port]], seconds))[0];
}

/** Every rule and user chain of both families, and gremlins' own tables. `backEnd` is `-legacy`, `-nft` or the default. */
export async function firewallRules(host = 0, backEnd = '') {
  const saved = await Promise.all(
    ['iptables', 'ip6tables'].map((name) => run([`${name}${backEnd}-save`], { host })),
  );
  const tables = (await run(['nft', 'list', 'tables'], { host })).match(/gremlins_\w+_cut/g) ?? [];
  return [
    ...saved.flatMap((text) => text.split('\n').filter((line) => /^(-A|:\S+ -)/.test(line))),
    ...tables,
  ];
}
