export const guest = 'test/guest/guest.long.ts';
