// The laws that every effect keeps. Each built-in has a file in cases/, named like it, whose default export
// sets the scene and returns:
//   parameters(duration)  what to give the fault
//   isApplied()           whether the change can be seen from outside
//   isRestored()          whether all is as it was; asked until it is so
//   instant               true for a fault with no duration
//   permanent             true for damage that stays, with reset() to mend it between laws
//   racing                true for a fault that a stalled owner can go on undoing after a healer has taken it
// A fault that no namespace can contain exports `guest`, the test that runs it in a virtual machine.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { randomStream } from '../../src/core/random.ts';
import { builtins } from '../../src/trace/builtins.ts';
import { crash, STEPS } from '../helpers/crash.ts';
import { freshState, gremlins, hold, journalFiles, status } from '../helpers/gremlins.ts';
import { enterLab, ROOT } from '../helpers/lab.ts';
import { until } from '../helpers/wait.ts';

enterLab(2);
t.setTimeout(900_000);
const only = process.argv.slice(2);

function context() {
  const notes = {};
  return {
    id: Math.random().toString(36).slice(2, 10),
    signal: new AbortController().signal,
    log: { info() {}, warn() {}, error() {} },
    random: randomStream(1, 'contract'),
    spared: [],
    folder: process.env.GREMLINS_STATE_DIR,
    others: () => [],
    draw: (_name, choose) => choose(),
    announce() {},
    wasAnnounced: () => false,
    notes,
    note: (more) => void Object.assign(notes, JSON.parse(JSON.stringify(more))),
  };
}

for (const [name, { definition }] of builtins()) {
  if (only.length > 0 && !only.includes(name)) continue;
  await t.test(name, async (t) => {
    const { default: setUp, guest } = await import(`./cases/${name}.ts`);
    if (guest) return void t.ok(existsSync(join(ROOT, guest)), `its laws are checked by ${guest}`);

    freshState();
    const { effect, parameters: schema } = definition;
    const { parameters, isApplied, isRestored, instant, permanent, racing, reset } = await setUp(t);
    const call = (duration) => [
      '-f',
      `faults.${name}.fromParameters(${JSON.stringify(parameters(duration))})`,
    ];
    const restored = async (law) => {
      await until('the journal is empty', () => journalFiles().length === 0);
      await reset?.();
      t.ok(await until(law, isRestored), law);
    };

    const dry = await gremlins([...call(60), '--dry-run']);
    t.equal(dry.exitCode, 0, 'a dry run works', { output: dry.stdout + dry.stderr });
    t.ok(await isRestored(), 'a dry run changes nothing');

    const unused = context();
    await effect.revert((await effect.prepare(schema.parse(parameters(60)), unused)).state, unused);
    t.ok(await isRestored(), 'revert before apply changes nothing');

    const ctx = context();
    const { state } = await effect.prepare(schema.parse(parameters(60)), ctx);
    await effect.apply(state, ctx);
    await effect.verify(state, ctx);
    t.ok(await isApplied(), 'apply can be seen from outside');
    t.equal(await effect.inspect?.(state, ctx), undefined, 'an inspection finds it holding');
    // A healer has only what the journal kept.
    const stored = JSON.parse(JSON.stringify(state));
    await effect.revert(stored, ctx);
    if (permanent) t.ok(await isApplied(), 'the damage stays');
    else await restored('revert restores');
    await effect.revert(stored, ctx);
    await restored('revert is safe twice');

    if (racing) {
      const again = context();
      const plan = await effect.prepare(schema.parse(parameters(60)), again);
      await effect.apply(plan.state, again);
      await Promise.all([effect.revert(plan.state, again), effect.revert(plan.state, again)]);
      await restored('a healer and a stalled owner may revert at once');
    }

    if (!instant && !permanent) {
      const { running } = await hold(t, call(600));
      t.match(
        await status(),
        [{ effect: effect.kind, phase: 'holding', owner: running.pid }],
        'status shows it',
      );
      running.kill('SIGINT');
      t.equal((await running).exitCode, 130);
      await restored('Ctrl-C restores');
    }

    for (const step of STEPS) {
      t.equal(await crash(name, parameters(step.endsWith('revert') ? 0.1 : 600), step), 'SIGKILL');
      await restored(`SIGKILL ${step} is healed`);
    }
  });
}
