import {
  closeSync,
  constants,
  copyFileSync,
  fchmodSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  openSync,
  type Stats,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { discardFile } from '../host/files.ts';
import { writeJson } from '../input/json.ts';
import { refuseOtherWriters } from './save.ts';

/** Bytes that may wait for a full disk to have room again. */
const BACKLOG = 16 * 2 ** 20;
/** Of one length, so that the one can replace the other where no byte is free. */
const [WHOLE, NOT_WHOLE] = ['"whole":true ', '"whole":false'];

/** One file of a trace. What cannot be written now waits in memory, and meanwhile the header says that it is not whole. */
export class TraceFile {
  readonly path: string;
  size = 0;
  readonly #descriptor: number;
  readonly #isRegular: boolean;
  readonly #markAt: number;
  #earlier: { descriptor: number; stats: Stats } | undefined;
  #waiting: Buffer[] = [];
  #waitingBytes = 0;
  #isMarked = false;
  #hasLost = false;

  /** What the file held is set aside in `folder`, until `commit` or `restore`. */
  constructor(path: string, header: object, folder: string) {
    this.path = path;
    this.#descriptor = openSync(path, constants.O_WRONLY | constants.O_CREAT, 0o600);
    try {
      const stats = fstatSync(this.#descriptor);
      this.#isRegular = stats.isFile();
      if (this.#isRegular && !path.startsWith(join(folder, 'traces/'))) this.#replace(stats, folder);
      const text = writeJson({ ...header, whole: false });
      const at = text.lastIndexOf(NOT_WHOLE);
      this.#markAt = Buffer.byteLength(text.slice(0, at));
      this.#write(Buffer.from(`${text.slice(0, at)}${WHOLE}${text.slice(at + WHOLE.length)}\n`));
    } catch (error) {
      this.restore();
      closeSync(this.#descriptor);
      throw error;
    }
  }

  get isBehind(): boolean {
    return this.#waiting.length > 0;
  }

  /** Throws if it has to wait. */
  append(value: object): void {
    const line = Buffer.from(`${writeJson(value)}\n`);
    if (this.#waitingBytes > BACKLOG) this.#hasLost = true;
    else this.#waitingBytes += (this.#waiting[this.#waiting.push(line) - 1] as Buffer).length;
    let written = 0;
    try {
      for (const each of this.#waiting) {
        this.#write(each);
        this.#waitingBytes -= each.length;
        written++;
      }
    } finally {
      if (written > 0) this.#waiting = this.#waiting.slice(written);
      this.#mark(this.isBehind || this.#hasLost);
    }
  }

  /** Lets go of what the file held. */
  commit(): void {
    if (this.#earlier) closeSync(this.#earlier.descriptor);
    this.#earlier = undefined;
  }

  /** Puts back what the file held. False if that was nothing. */
  restore(): boolean {
    if (!this.#earlier) return false;
    const { descriptor, stats } = this.#earlier;
    copyFileSync(`/proc/self/fd/${descriptor}`, `/proc/self/fd/${this.#descriptor}`);
    futimesSync(this.#descriptor, stats.atime, stats.mtime);
    this.commit();
    return true;
  }

  close(): void {
    this.commit();
    closeSync(this.#descriptor);
  }

  #replace(stats: Stats, folder: string): void {
    refuseOtherWriters('--trace', this.path, this.#descriptor);
    const copy = join(folder, `earlier-trace.${process.pid}`);
    try {
      if (stats.size > 0) copyFileSync(this.path, copy, constants.COPYFILE_FICLONE);
      if (stats.size > 0) this.#earlier = { descriptor: openSync(copy, 'r'), stats };
    } finally {
      discardFile(copy);
    }
    if (stats.mode & 0o077) fchmodSync(this.#descriptor, 0o600);
    ftruncateSync(this.#descriptor);
  }

  #write(line: Buffer): void {
    try {
      for (let done = 0; done < line.length; )
        done += writeSync(
          this.#descriptor,
          line,
          done,
          line.length - done,
          this.#isRegular ? this.size + done : null,
        );
    } catch (error) {
      // Half a line would make all that follows unreadable.
      if (this.#isRegular) ftruncateSync(this.#descriptor, this.size);
      throw error;
    }
    this.size += line.length;
  }

  #mark(isLacking: boolean): void {
    if (isLacking === this.#isMarked || !this.#isRegular) return;
    writeSync(this.#descriptor, isLacking ? NOT_WHOLE : WHOLE, this.#markAt);
    this.#isMarked = isLacking;
  }
}
