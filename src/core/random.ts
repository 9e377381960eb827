import { hash } from 'node:crypto';
import { uniformFloat64 } from 'pure-rand/distribution/uniformFloat64';
import { uniformInt } from 'pure-rand/distribution/uniformInt';
import { xoroshiro128plusFromState } from 'pure-rand/generator/xoroshiro128plus';

export interface Random {
  /** From 0 up to, but not including, 1. */
  float(): number;
  /** Both ends included. */
  integer(min: number, max: number): number;
  pick<Item>(items: readonly Item[]): Item;
  shuffle<Item>(items: readonly Item[]): Item[];
}

/** The stream for one path under one seed. Recorded seeds depend on this derivation, so it is fixed. */
export function randomStream(seed: number, path: string): Random {
  const digest = hash('sha256', `${seed}\0${path}`, 'buffer');
  const generator = xoroshiro128plusFromState([0, 4, 8, 12].map((offset) => digest.readInt32LE(offset)));
  const float = (): number => uniformFloat64(generator);
  const integer = (min: number, max: number): number => uniformInt(generator, min, max);
  return {
    float,
    integer,
    pick: <Item>(items: readonly Item[]): Item => {
      if (items.length === 0) throw new RangeError('random.pick needs at least one item');
      return items[integer(0, items.length - 1)] as Item;
    },
    shuffle: (items) =>
      items
        .map((item) => ({ item, order: float() }))
        .sort((a, b) => a.order - b.order)
        .map(({ item }) => item),
  };
}

/** Tells one text from another in a trace, without showing it. */
export function digestOf(text: string): string {
  return hash('sha256', text).slice(0, 12);
}

export function chooseSeed(): number {
  return Math.floor(Math.random() * 2 ** 32);
}
