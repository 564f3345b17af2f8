import { setTimeout as sleep } from "node:timers/promises";

/** Tries until `attempt` no longer throws. At the deadline, its last error is the failure. */
export async function eventually<T>(attempt: () => T | Promise<T>, timeoutMs = 60_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let pause = 25; ; pause = Math.min(pause * 1.5, 400)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await sleep(pause);
  }
}

/** Waits for `read` to give something truthy, and returns it. */
export function until<T>(
  what: string,
  read: () => T | Promise<T>,
  timeoutMs?: number,
): Promise<NonNullable<T>> {
  return eventually(async () => {
    const value = await read();
    if (!value) throw new Error(`Gave up waiting for ${what}.`);
    return value;
  }, timeoutMs);
}
