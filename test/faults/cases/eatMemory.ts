import { hogs, residentBytes } from '../../helpers/resources.ts';

export default async function setUp() {
  return {
    parameters: (duration) => ({ size: '30MB', duration }),
    isApplied: () => hogs().some((pid) => residentBytes(pid) >= 30e6),
    isRestored: () => hogs().length === 0,
  };
}
