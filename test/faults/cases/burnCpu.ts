import { hogs } from '../../helpers/resources.ts';

export default async function setUp() {
  return {
    parameters: (duration) => ({ percent: 10, cores: 1, duration }),
    isApplied: () => hogs().length === 2,
    isRestored: () => hogs().length === 0,
  };
}
