import { Annotation } from "../model/names";
import { isBeingDeleted, keyOf, type KubeObject } from "../model/objects";
import { Reason } from "../model/reasons";
import { isSealingKey } from "../model/sealing-key";
import type { Policy } from "../model/secret-policy";
import { allow, refuse, type Verdict, warn, type Write } from "../model/verdict";
import { allowsDelete, type KnownKey, spareKeys } from "./spares";

/** How a refusal goes on after "Sealing key NAMESPACE/NAME". */
export const NOT_SPARE =
  " has no newer twin in another protected namespace, so deleting or unlabelling it could lose " +
  "every SealedSecret that it opens. Copy it with `secret-warden keys move`, or annotate it " +
  `${Annotation.allowDelete}=true first.`;

/** The cluster's sealing keys, and which of their namespaces are being deleted. */
export interface Census {
  keys: KnownKey[];
  terminating: Set<string>;
}

export function judgePlace({ object, oldObject }: Write<KubeObject>, policy: Policy): Verdict {
  const isNewKey = isSealingKey(object) && !(oldObject && isSealingKey(oldObject));
  if (!isNewKey || policy.isProtected(object.metadata.namespace ?? "")) return allow();
  return warn(
    Reason.SealingKeyExposed,
    `Sealing key ${keyOf(object.metadata)} is outside the protected namespaces, so confined roles ` +
      "can read it. Add its namespace to protectedNamespaces, or use `secret-warden keys move`.",
  );
}

/** Whether the write takes a key from its controller, with no word that this is meant. */
export function losesKey({ operation, object, oldObject }: Write<KubeObject>): boolean {
  if (!oldObject || !isSealingKey(oldObject) || isBeingDeleted(oldObject)) return false;
  if (allowsDelete(oldObject) || allowsDelete(object)) return false;
  // Without its label a key is an ordinary Secret, which anyone could then delete.
  return operation === "DELETE" || !isSealingKey(object);
}

/** For a write that loses a key from a namespace that stays. */
export function judgeLoss({ metadata }: KubeObject, policy: Policy, census: Census): Verdict {
  const spares = spareKeys(census.keys, policy, namespace => census.terminating.has(namespace));
  return spares.some(spare => spare.metadata.uid === metadata.uid)
    ? allow()
    : refuse(Reason.SealingKeyNotSpare, `Sealing key ${keyOf(metadata)}${NOT_SPARE}`);
}
