import { equals, isEmpty, omit } from "ramda";
import type { Standing } from "../model/conditions";
import { type ManagedSecret } from "../model/managed-secret";
import { Annotation, Label } from "../model/names";
import { isBeingDeleted, labelOf, ownValue, type Secret } from "../model/objects";
import { Reason } from "../model/reasons";
import { isSealingKey } from "../model/sealing-key";
import { RESERVED_TYPES, isCopy } from "../model/secret-sorts";
import { quote, shortHash, someOf } from "../model/text";
import { fault } from "./fault";
import { planKeys } from "./plan-keys";
import { printState, type State, stateOf } from "./state";

export const isOffered = (secret: Secret): boolean =>
  labelOf(secret, Label.managedSecret) === secret.metadata.name;

const REPLACE_IT =
  "Delete the Secret to have new values made, or keep them: delete this resource under " +
  "deletionPolicy: Retain, replace the Secret, and create the resource again.";

export function frozen({ metadata }: Secret, keys: string[]): Standing {
  const message = `Secret ${metadata.name} is immutable, so ${someOf(keys.map(quote))} cannot change.`;
  return fault(Reason.Immutable, `${message} ${REPLACE_IT}`);
}

/** Why the Secret that has the resource's name cannot be written, if it cannot. */
export function obstacleIn(secret: Secret, { spec }: ManagedSecret): Standing | undefined {
  const { name, namespace } = secret.metadata;
  if (isCopy(secret) || isSealingKey(secret) || RESERVED_TYPES.includes(secret.type ?? "")) {
    return fault(
      Reason.Conflict,
      `Secret ${name} is a copy, a token, a Helm release or a sealing key, and cannot be ` +
        `adopted. Give this resource another name.`,
    );
  }
  if (!isOffered(secret)) {
    return fault(
      Reason.NotAdopted,
      `Secret ${name} exists and is not this resource's. To adopt it and keep its values, run ` +
        `\`kubectl label secret ${name} -n ${namespace} --overwrite ${Label.managedSecret}=${name}\`.`,
    );
  }
  if (isBeingDeleted(secret)) {
    const message = `Secret ${name} is being deleted. New values are made once its finalizers let it go.`;
    return fault(Reason.Terminating, message);
  }
  if (spec.type === undefined || spec.type === secret.type) return undefined;
  const message = `Secret ${name} has the type ${quote(secret.type ?? "")}, which cannot be changed.`;
  return fault(Reason.Immutable, `${message} ${REPLACE_IT}`);
}

/**
 * What marks a Secret to go with its resource. An owner reference would not do: it would take keys
 * that are not ours, and every value on an uninstall. A restore or a new install voids the mark.
 */
export const deletionMark = (crdUid: string, secret: Secret): string =>
  shortHash(crdUid, secret.metadata.uid ?? "");

export interface Inputs {
  /** A new value for each of `dueKeys`. */
  fresh: Map<string, string>;
  now: Date;
  deletion?: string;
}

export interface SecretPlan {
  /** Undefined when there is nothing to write. */
  write?: Secret;
  faults: Standing[];
}

export function planSecret(
  { metadata: { name, namespace }, spec }: ManagedSecret,
  secret: Secret | undefined,
  { fresh, now, deletion }: Inputs,
): SecretPlan {
  const { data, keys, faults } = planKeys(spec, secret, fresh, now);
  const changed = Object.keys({ ...data, ...secret?.data }).filter(
    key => ownValue(data, key) !== ownValue(secret?.data, key),
  );
  if (secret?.immutable && changed.length > 0) return { faults: [frozen(secret, changed)] };
  const { labels = {}, annotations = {} } = spec.template ?? {};
  const state: State = {
    revision: spec.revision,
    keys,
    labels: keysIfAny(labels),
    annotations: keysIfAny(annotations),
    deletion,
  };
  const base = secret ?? { metadata: { name, namespace }, type: spec.type };
  const theirs = theirMetadata(base);
  const metadata = {
    ...theirs,
    labels: { ...theirs.labels, ...labels, [Label.managedSecret]: name },
    annotations: {
      ...theirs.annotations,
      ...annotations,
      [Annotation.managedState]: printState(state),
    },
  };
  // Values that are at fault could never be put right in an immutable Secret.
  const freezes = spec.immutable === true && !base.immutable && faults.length === 0;
  if (changed.length === 0 && !freezes && equals(metadata, base.metadata)) return { faults };
  return { write: { ...base, metadata, data, ...(freezes && { immutable: true }) }, faults };
}

/** The Secret without all that we wrote, or undefined if it holds nothing else. */
export function withoutOurs(secret: Secret): Secret | undefined {
  const { data } = planKeys({ secrets: {} }, secret, new Map(), new Date());
  return isEmpty(data) ? undefined : { ...secret, metadata: theirMetadata(secret), data };
}

function theirMetadata(secret: Secret): Secret["metadata"] {
  const { labels = [], annotations = [] } = stateOf(secret);
  return {
    ...secret.metadata,
    labels: omit([...labels, Label.managedSecret], secret.metadata.labels ?? {}),
    annotations: omit([...annotations, Annotation.managedState], secret.metadata.annotations ?? {}),
  };
}

const keysIfAny = (map: object): string[] | undefined =>
  isEmpty(map) ? undefined : Object.keys(map).sort();
