import { setImmediate as nextTick } from "node:timers/promises";

/** Planning gives way to probes, events and replies this often. */
const SLICE_MS = 5;

let sliceEnds = 0;
let nextSlice: Promise<void> | undefined;

/**
 * Does a piece of planning when there is time for it. All reconciles share one slice of time: with
 * one each, the event loop would wait for the sum of them.
 */
export async function paced<T>(work: () => T): Promise<Awaited<T>> {
  while (performance.now() >= sliceEnds) {
    await (nextSlice ??= nextTick().then(() => {
      [sliceEnds, nextSlice] = [performance.now() + SLICE_MS, undefined];
    }));
  }
  return await work();
}
