import { runTool } from '../commands/tools.ts';

export interface Account {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

/** Through `getent`, so that LDAP and the like count. */
export async function findAccount(user: string | number): Promise<Account> {
  const line = await runTool(['getent', 'passwd', '--', String(user)]).catch(() => {
    throw new Error(`there is no user ${user} on this host`);
  });
  const [name, , uid, gid, , home] = line.split(':');
  return { name: name as string, uid: Number(uid), gid: Number(gid), home: home as string };
}

export async function groupsOf({ name }: Account): Promise<number[]> {
  return (await runTool(['id', '--groups', '--', name])).split(' ').map(Number);
}

export async function uidOf(user: string | number): Promise<number> {
  return /^\d+$/.test(String(user)) ? Number(user) : (await findAccount(user)).uid;
}
