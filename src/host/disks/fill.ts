// Every call that writes is asynchronous: on a frozen disk it waits, and this process may be the one to thaw it.
import { accessSync, constants, type StatsFs, statfsSync, statSync } from 'node:fs';
import { type FileHandle, open, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { systemClock } from '../../core/clock.ts';
import type { EffectContext, Plan, PrepareContext } from '../../core/effect.ts';
import { codeOf, messageOf, SkipError } from '../../core/errors.ts';
import type { Measures } from '../../core/events.ts';
import { formatSize } from '../quantities.ts';
import { bootId, ownUser } from '../self.ts';
import { requireTool, runTool } from '../tools.ts';
import { existingPath, type Mount, mountOf, notMounted } from './mounts.ts';

interface State {
  file: string;
  mount: Mount;
  boot: string;
  percent?: number;
  leave?: number;
}

type Level = Pick<State, 'percent' | 'leave'>;

const FULL = ['ENOSPC', 'EDQUOT'];
const CHUNK = 2 ** 20;
/** Who owns root's files on an NFS mount. */
const NOBODY = 65_534;
/** The refills that are under way, by effect. */
const topUps = new Map<string, Promise<void>>();

export function prepare(order: Level & { path: string; duration: number }, ctx: PrepareContext): Plan<State> {
  const { percent, leave, duration } = order;
  requireTool('fallocate');
  const path = existingPath(order.path);
  const folder = statSync(path).isDirectory() ? path : dirname(path);
  const mount = mountOf(folder);
  const space = statfsSync(folder);
  if (space.blocks === 0 || mount.type === 'devtmpfs')
    throw new Error(`${order.path} is on ${mount.type}, which is no disk that can be filled`);
  try {
    accessSync(folder, constants.W_OK);
  } catch (error) {
    throw new Error(
      `cannot write to ${folder}${codeOf(error) === 'EROFS' ? ', which is read-only' : '. Run gremlins with sudo'}`,
    );
  }
  const bytes = bytesToTake(space, order);
  if (bytes <= 0)
    throw new SkipError(
      `${mount.point} is that full already, with ${formatSize(space.bavail * space.bsize)} free`,
    );
  const file = join(folder, `.gremlins-fill-${ctx.id}`);
  let level = 'to the brim';
  if (!isToBrim(order)) level = leave === undefined ? `to ${percent}%` : `until ${formatSize(leave)} is left`;
  return {
    state: { file, mount, boot: bootId(), percent, leave },
    summary: `fill ${mount.point} ${level}`,
    hits: [{ label: mount.point }],
    details: [`allocate about ${formatSize(bytes)} in ${file}`],
    duration,
    exclusive: [`the free space of device ${mount.device}`],
  };
}

export async function apply(state: State, ctx: EffectContext): Promise<void> {
  const handle = await open(state.file, 'ax', 0o600);
  await fill(state, handle, ctx).finally(() => handle.close());
}

export function verify(state: State): void {
  const space = statfsSync(dirname(state.file));
  const slack = Math.max(CHUNK, space.blocks * space.bsize * 0.01);
  const left = isToBrim(state) ? space.bavail * space.bsize : bytesToTake(space, state);
  if (left > slack)
    throw new Error(
      `${state.mount.point} took no more, though ${formatSize(left)} remains. Is there a quota?`,
    );
}

/** A disk that is to be full stays so when others delete their files. */
export async function watch(state: State, ctx: EffectContext): Promise<void> {
  if (!isToBrim(state)) return new Promise(() => {});
  const topUp = async (): Promise<void> => {
    const handle = await reopen(state.file);
    if (!handle) throw new Error(`${state.file} was removed, so the disk is no longer full`);
    await fill(state, handle, ctx).finally(() => handle.close());
  };
  const freeBlocks = (): number => statfsSync(dirname(state.file)).bfree;
  // Some blocks stay free however full it is, and their number is known only by trying.
  for (let least = 0; ; ) {
    await systemClock.sleep(0.25, ctx.signal);
    const free = freeBlocks();
    if (free === least) continue;
    least = free;
    topUps.set(ctx.id, topUp());
    await topUps.get(ctx.id)?.finally(() => topUps.delete(ctx.id));
  }
}

export async function revert(
  { file, mount, boot }: State,
  ctx: EffectContext,
): Promise<Measures | undefined> {
  await topUps.get(ctx.id)?.catch(() => {});
  const handle = await reopen(file);
  if (!handle) {
    const now = mountOf(file);
    const isSame =
      boot === bootId() ? now.device === mount.device : now.point === mount.point || mount.type === 'tmpfs';
    if (!isSame) throw notMounted(mount);
  }
  try {
    const stats = await handle?.stat();
    // A hung owner may have it open, and removing it would then free nothing.
    await handle?.truncate();
    await rm(file, { force: true });
    // Or a crash just after the journal forgot it could bring it back.
    await handle?.sync();
    return stats && { bytes: stats.size };
  } finally {
    await handle?.close();
  }
}

async function fill(state: State, handle: FileHandle, { id, signal }: EffectContext): Promise<void> {
  const space = (): StatsFs => statfsSync(dirname(state.file));
  const { bsize } = space();
  // Through the descriptor, as the name could be swapped for a link.
  const opened = `/proc/${process.pid}/fd/${handle.fd}`;
  let isAllocating = true;
  // The file system needs blocks of its own, so the last pieces are found by halving.
  for (let most = Infinity; isAllocating && most >= CHUNK; ) {
    signal.throwIfAborted();
    const length = Math.floor(Math.min(most, bytesToTake(space(), state)) / bsize) * bsize;
    if (length <= 0) break;
    const offset = String((await handle.stat()).size);
    await runTool(['fallocate', '--offset', offset, '--length', String(length), opened], {
      effect: id,
      timeout: 600,
    }).catch((error: unknown) => {
      if (/not supported/.test(messageOf(error))) isAllocating = false;
      else if (/No space|quota/.test(messageOf(error))) most = length / 2;
      else throw error;
    });
  }
  // Random, so that a file system that compresses gains nothing.
  const data = process.getBuiltinModule('node:crypto').randomBytes(CHUNK);
  for (let most = CHUNK; most >= 512; ) {
    signal.throwIfAborted();
    const length = isToBrim(state) ? most : Math.min(most, bytesToTake(space(), state));
    if (length < 512) break;
    await handle.write(data, 0, length).catch((error: unknown) => {
      if (!FULL.includes(codeOf(error) ?? '')) throw error;
      most /= 4;
    });
  }
}

/** The level is the one that `df` shows. The brim includes the blocks that are reserved for root. */
function bytesToTake({ blocks, bfree, bavail, bsize }: StatsFs, level: Level): number {
  if (isToBrim(level)) return bfree * bsize;
  const left = level.leave ?? (blocks - bfree + bavail) * bsize * (1 - (level.percent as number) / 100);
  return Math.floor(bavail * bsize - left);
}

function isToBrim({ percent = 100, leave }: Level): boolean {
  return leave === undefined && percent === 100;
}

/** Others may be able to write to the folder, and so to put a link or a pipe in the file's place. */
async function reopen(file: string): Promise<FileHandle | undefined> {
  const { O_WRONLY, O_APPEND, O_NOFOLLOW, O_NONBLOCK } = constants;
  const handle = await open(file, O_WRONLY | O_APPEND | O_NOFOLLOW | O_NONBLOCK).catch((error: unknown) => {
    if (!['ENOENT', 'ELOOP', 'ENXIO'].includes(codeOf(error) ?? '')) throw error;
  });
  if (!handle) return undefined;
  const stats = await handle.stat();
  if (stats.isFile() && stats.nlink === 1 && [ownUser(), NOBODY].includes(stats.uid)) return handle;
  await handle.close();
  return undefined;
}
