import { execFileSync, spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { ROOT, scratch } from '../helpers/lab.ts';
import { run } from '../helpers/processes.ts';
import { until } from '../helpers/wait.ts';

const CACHE = join(process.env.XDG_CACHE_HOME ?? join(homedir(), '.cache'), 'gremlins-guest');

const MAKE_IMAGE = `cache=$0 checkout=$1 node=$2
mkdir upper work root
mount -t overlay overlay -o "lowerdir=$cache/root,upperdir=upper,workdir=work" root
mkdir -p root/opt/gremlins/node_modules root/data root/etc/gremlins
cp -r "$checkout"/{bin,dist,package.json} root/opt/gremlins/
cp -rL "$checkout"/node_modules/{jiti,pidusage,systeminformation} root/opt/gremlins/node_modules/
cp "$node" "$checkout/test/guest/agent" root/usr/local/bin/
ln -s /opt/gremlins/bin/gremlins.js root/usr/local/bin/gremlins
cp "$checkout/deploy/gremlins@.service" root/etc/systemd/system/
printf '[Service]\\nExecStart=/usr/local/bin/agent\\n' >root/etc/systemd/system/agent.service
ln -s ../agent.service root/etc/systemd/system/multi-user.target.wants/
# With no udev, a getty would wait for its device.
ln -s /dev/null root/etc/systemd/system/serial-getty@.service
mkfs.ext4 -q -d root root.image 1G
mkfs.ext4 -q data.image 64M
umount root`;

/** Downloads the guest's system, the first time. */
export function buildGuest() {
  if (!existsSync(join(CACHE, 'kernel')))
    execFileSync(join(ROOT, 'test/guest/build-tree'), [CACHE], { stdio: ['ignore', 2, 2] });
}

/**
 * Boots Debian in qemu, with no network, this checkout installed, and a spare disk at /dev/nvme0n2.
 * `shell(script)` runs a script in there and gives its output; `booted(n)` waits until it has come up n times.
 */
export async function bootGuest() {
  const folder = scratch();
  await run(['bash', '-ec', MAKE_IMAGE, CACHE, ROOT, process.execPath], { cwd: folder });
  const disks = ['root', 'data'].flatMap((name, index) => [
    ...['-drive', `file=${name}.image,if=none,format=raw,id=${name}`],
    ...['-device', `nvme-ns,drive=${name},nsid=${index + 1}`],
  ]);
  const values = [
    ...'-accel tcg -m 1024 -nic none -display none -monitor none -no-reboot -device nvme,serial=disks'.split(
      ' ',
    ),
    ...['-serial', 'file:console.log', '-serial', 'stdio', '-kernel', join(CACHE, 'kernel'), ...disks],
    ...['-append', 'root=/dev/nvme0n1 rw rootwait console=ttyS0 mitigations=off gremlins-guest'],
  ];
  let qemu;
  let boots = 0;
  const answers = [];
  // Each boot has a new qemu. After a warm reset the guest sometimes hangs once it has mounted its root.
  function powerOn() {
    qemu = spawn('qemu-system-x86_64', values, { cwd: folder, stdio: ['pipe', 'pipe', 'inherit'] });
    qemu.once('exit', (status) => status === 0 && powerOn());
    // It ends with the lab.
    for (const handle of [qemu, qemu.stdin, qemu.stdout]) handle.unref();
    createInterface(qemu.stdout).on('line', (line) =>
      line.endsWith('booted') ? boots++ : answers.push(line),
    );
  }
  powerOn();
  const booted = (count) => until(`boot ${count} is done`, () => boots >= count, 600);
  async function shell(script) {
    answers.length = 0;
    qemu.stdin.write(`${Buffer.from(script).toString('base64')}\n`);
    const [status, encoded = ''] = (
      await until(`the guest has run: ${script}`, () => answers.shift(), 600)
    ).split(' ');
    const output = Buffer.from(encoded, 'base64').toString().trim();
    if (status !== '0') throw new Error(`status ${status} from: ${script}\n${output}`);
    return output;
  }
  await booted(1);
  return { shell, booted };
}
