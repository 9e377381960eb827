import { codeOf, SkipError } from '../../core/errors.ts';
import { readForeignFile } from '../files.ts';
import { linksTo } from '../path-ownership.ts';
import { readProcess, TICKS_PER_SECOND, ticksSinceBoot, userOf } from '../proc.ts';

/** Allows for coarse file times and small steps of the clock. */
const MARGIN_MS = 5000;

/** The living process that a pid file names, if whoever could have written it may name that one. */
export function readPidFile(path: string): number {
  const file = open(path);
  const pid = Number(file?.bytes.toString().match(/^\s*(\d+)\s*(\n|$)/)?.[1]);
  if (!file || !pid) throw new SkipError(`the pid file ${path} does not start with a pid`);
  const found = readProcess(pid);
  if (!found) throw new SkipError(`the pid file ${path} names pid ${pid}, which is not running`);

  const startedAt = Date.now() - ((ticksSinceBoot() - found.start) / TICKS_PER_SECOND) * 1000;
  if (startedAt > file.stats.mtimeMs + MARGIN_MS) {
    throw new SkipError(`the pid file ${path} is stale: pid ${pid} started after it was written`);
  }
  // The owner of a link on the way chooses the file as much as the file's owner does.
  const owners = [file.stats.uid, ...linksTo(path).map(({ owner }) => owner)];
  const stranger = owners.find((uid) => uid !== 0 && uid !== userOf(pid));
  if (stranger === undefined) return pid;
  throw new SkipError(`the pid file ${path} belongs to user ${stranger}, but pid ${pid} to another user`);
}

function open(path: string): ReturnType<typeof readForeignFile> {
  try {
    return readForeignFile(path, 64);
  } catch (error) {
    throw codeOf(error) === 'ENOENT' ? new SkipError(`there is no pid file ${path}`) : error;
  }
}
