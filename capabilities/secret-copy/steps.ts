import type { Cache } from "../cluster/cache";
import type { Client } from "../cluster/client";
import { isAlreadyExists, isNamespaceGoing, isRefusal, OVER_QUOTA } from "../cluster/errors";
import { Reason } from "../model/reasons";
import type { Copyable, Held } from "./copyable";
import type { Hindrance } from "./offers";
import type { Step } from "./shape";

/**
 * Creates and replaces, where the rest of the module applies: an apply cannot refuse to overwrite
 * an object that we have not seen, and would keep a key that someone else added.
 */
export async function take(
  step: Step,
  client: Client,
  cache: Cache<Copyable, Held>,
): Promise<void> {
  const { kind } = cache;
  if (step.action === "delete") return cache.delete(step.existing);
  if (step.action === "recreate") {
    // The old copy goes only if admission will take the new one. Its going frees its quota.
    await client.create(kind, step.object, { dryRun: true }).catch(error => {
      if (!isAlreadyExists(error) && !(isRefusal(error) && error.detail === OVER_QUOTA))
        throw error;
    });
    await cache.delete(step.existing);
  }
  const write = step.action === "create" || step.action === "recreate" ? "create" : "replace";
  const { metadata } = await client[write](kind, step.object, { metadataOnly: true });
  cache.wrote({ ...step.object, metadata });
}

/** The skip that a failed write amounts to. Undefined for a fault that a retry should cure. */
export function hindranceOf(error: unknown): Hindrance | undefined {
  if (isNamespaceGoing(error)) {
    return {
      reason: Reason.Terminating,
      message: "it is being deleted; a copy is made if it comes back",
    };
  }
  if (!isRefusal(error)) return undefined;
  return { reason: Reason.Refused, message: `${error.detail}; it is retried until that is lifted` };
}
