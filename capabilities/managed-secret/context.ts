import type { Cache } from "../cluster/cache";
import { ApiError, hasCode, isRefusal } from "../cluster/errors";
import type { Watcher } from "../controller/capability";
import type { Standing } from "../model/conditions";
import { type ManagedSecret, ManagedSecrets } from "../model/managed-secret";
import type { Secret } from "../model/objects";
import type { Fetcher } from "./plan-fetchers";

/** What a reconcile reads. Each cache holds only objects with our label. */
export interface Context extends Watcher {
  resources: Cache<ManagedSecret>;
  /** An operator's Secret is held without its values. */
  secrets: Cache<Secret>;
  /** One for each kind that has been listed, indexed by the key of the ManagedSecret. */
  fetchers: Cache<Fetcher>[];
}

export interface Outcome {
  faults: Standing[];
  /** The obstacle is something that we do not watch, so only another look shows that it went. */
  unwatched?: boolean;
}

/** A refusal, or the 500 of an admission webhook that is down. Either belongs in the status. */
export const isObstacle = (error: unknown): error is ApiError =>
  isRefusal(error) || hasCode(error, 500);

/**
 * Call this between reading an object and changing it. A watcher whose cache lags would otherwise
 * take another's newer write for drift, and rotate it back or remove the key that it added.
 */
export async function confirmCurrent(
  { client }: Context,
  { metadata }: ManagedSecret,
): Promise<void> {
  const live = await client.get(ManagedSecrets, metadata, { metadataOnly: true });
  if (live?.metadata.uid === metadata.uid && live?.metadata.generation === metadata.generation)
    return;
  const status = { code: 409, reason: "Conflict", message: "it has changed since it was read" };
  throw new ApiError(`act on ManagedSecret ${metadata.name}`, status, false);
}
