import { digestOf, forgetOriginal, type Original, originalBytes, readAt } from '../../healing/originals.ts';
import { openSame } from './damage.ts';

/** Puts the bytes back, unless that would overwrite what the file's owner has written since. */
export async function restoreOriginal(stateFolder: string, original: Original): Promise<void> {
  const { id, file, offset, length, digest } = original;
  const bytes = await originalBytes(stateFolder, original);
  const handle = await openSame(original);
  try {
    const now = await readAt(handle, offset, length);
    if (!now.equals(bytes)) {
      if (digestOf(now) !== digest || (await handle.stat()).size < offset)
        throw new Error(`${file} has changed at that place since`);
      for (let done = 0; done < length; )
        done += (await handle.write(bytes, done, length - done, offset + done)).bytesWritten;
      await handle.sync();
    }
  } finally {
    await handle.close();
  }
  await forgetOriginal(stateFolder, id);
}
