import { existsSync } from 'node:fs';
import { inUserNamespace, ownNamespaces } from './self.ts';

/** The kernel gives its first pid namespace this number on every boot. */
const FIRST_PID_NAMESPACE = '4026531836';
const MARKERS = ['/.dockerenv', '/run/.containerenv', '/run/systemd/container'];

/** For what no namespace confines. `what` is such as `the clock`. */
export function refuseInContainer(what: string): void {
  const sign =
    (ownNamespaces().pid !== FIRST_PID_NAMESPACE && 'it has its own pid namespace') ||
    (inUserNamespace() && 'it has its own user namespace') ||
    MARKERS.filter(existsSync).map((file) => `${file} exists`)[0];
  if (sign) {
    throw new Error(
      `this is a container (${sign}), where ${what} is the host's. Run gremlins on the host, or in a virtual machine`,
    );
  }
}
