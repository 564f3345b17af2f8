import { setImmediate as nextTurn } from "node:timers/promises";
import { partition, sortBy, zip } from "ramda";
import type { SealingKey } from "./keys";
import type { Sealed } from "./sealed-secrets";
import { parseSealedValue, type SealedValue, tryKey } from "./sealed-value";

export type Problem = "NoKey" | "InactiveKey" | "Damaged" | "Malformed" | "NoNamespace";

/** How one value fares. It opens if there is no `problem`. */
export interface Outcome {
  /** The key that it was sealed for, if that is here. */
  key?: string;
  problem?: Problem;
}

export interface Opening {
  sealed: Sealed;
  /** One for each of its values, in their order. */
  outcomes: (Outcome & { field: string })[];
}

export const opens = ({ outcomes }: Opening): boolean => outcomes.every(({ problem }) => !problem);

/**
 * Opens values. A value does not say which key sealed it, so the key that last worked goes first,
 * then the one that replaced it, then the rest by how lately they worked.
 */
export class Keyring {
  rsaOperations = 0;
  readonly #active: SealingKey[];
  readonly #inactive: SealingKey[];
  readonly #successors: Map<SealingKey, SealingKey>;

  constructor(keys: SealingKey[]) {
    const byAge = sortBy(key => key.since ?? 0, keys);
    [this.#active, this.#inactive] = partition(key => key.active, byAge);
    this.#successors = new Map(zip(this.#active, this.#active.slice(1)));
  }

  open(text: unknown, label: string | undefined): Outcome {
    const value = parseSealedValue(text);
    if (!value) return { problem: "Malformed" };
    if (label === undefined) return { problem: "NoNamespace" };
    return (
      this.#search(this.#active, value, label) ??
      this.#search(this.#inactive, value, label) ?? { problem: "NoKey" }
    );
  }

  /** Gives the openings in the order of the SealedSecrets. */
  async openAll(all: Sealed[], progress: (text: string) => void): Promise<Opening[]> {
    const openings = all.map((sealed): Opening => ({ sealed, outcomes: [] }));
    const total = all.reduce((sum, { values }) => sum + values.length, 0);
    let done = 0;
    // Those of one age tend to share a key.
    for (const { sealed, outcomes } of sortBy(({ sealed }) => sealed.created ?? "", openings)) {
      for (const [field, text] of sealed.values) {
        outcomes.push({ field, ...this.open(text, sealed.label) });
        progress(`Opening value ${++done} of ${total}`);
        await nextTurn();
      }
    }
    return openings;
  }

  #search(keys: SealingKey[], value: SealedValue, label: string): Outcome | undefined {
    const likely = keys.slice(0, 1).flatMap(last => [last, this.#successors.get(last) ?? last]);
    for (const key of new Set([...likely, ...keys])) {
      const { name, active, privateKey } = key;
      const bits = privateKey?.asymmetricKeyDetails?.modulusLength ?? 0;
      if (!privateKey || Math.ceil(bits / 8) !== value.sessionKey.length) continue;
      this.rsaOperations++;
      const result = tryKey(value, label, privateKey);
      if (result === "wrong key") continue;
      keys.unshift(...keys.splice(keys.indexOf(key), 1));
      if (result === "damaged") return { key: name, problem: "Damaged" };
      return active ? { key: name } : { key: name, problem: "InactiveKey" };
    }
    return undefined;
  }
}
