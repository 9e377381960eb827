import { readProcFile } from './proc.ts';

/** A process's place in one mounted cgroup hierarchy. */
export interface Membership {
  /** The version 1 controllers, such as `cpu` and `cpuacct`; none for version 2. */
  controllers: string[];
  /** Where the hierarchy is mounted. */
  mount: string;
  folder: string;
}

export function cgroupsOf(pid: number): Membership[] {
  const mounts = [
    ...readProcFile(process.pid, 'mountinfo').matchAll(
      /^\S+ \S+ \S+ (\S+) (\S+) .* - (cgroup2?) \S+ (\S+)$/gm,
    ),
  ];
  return [...readProcFile(pid, 'cgroup').matchAll(/^\d+:([^:]*):(.*)$/gm)].flatMap(
    ([, names = '', path = '']) => {
      const controllers = names ? names.split(',') : [];
      const found = mounts.findLast(([, , , type, options = '']) =>
        names
          ? type === 'cgroup' && options.split(',').includes(controllers[0] as string)
          : type === 'cgroup2',
      );
      const [, root = '', mount = ''] = found ?? [];
      // A cgroup outside what is mounted here, as the host's are to a container, has no folder.
      if (!found || !path.startsWith(root) || path.startsWith('/..')) return [];
      return [
        {
          controllers,
          mount,
          folder: `${mount}/${path.slice(root.length)}`.replace(/\/+/g, '/').replace(/\/$/, ''),
        },
      ];
    },
  );
}
