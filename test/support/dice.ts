import { createHash } from "node:crypto";

/** Choices that a seed repeats. */
export class Dice {
  #throws = 0;

  constructor(private readonly seed: number | string) {}

  below(bound: number) {
    return (
      createHash("sha256").update(`${this.seed} ${this.#throws++}`).digest().readUInt32BE() % bound
    );
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }
}
