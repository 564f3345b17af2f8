import { NameList, parseNamespaceList } from "../model/name-list";
import { Annotation } from "../model/names";
import { annotationOf, type Namespace } from "../model/objects";
import { Reason } from "../model/reasons";
import type { Policy } from "../model/secret-policy";
import { InvalidInput } from "../model/text";
import type { Hindrance } from "./offers";
import { setting } from "./terms";

/** What may stand in for the destination's `accept-from`. */
export type Backing = "none" | "secretCopy" | "placeholder";

const NOBODY = new NameList([]);
const parsed = new WeakMap<Namespace, NameList | InvalidInput>();

/** The namespaces that this one accepts copies from, or what is wrong with that annotation. */
export function acceptedBy(namespace: Namespace): NameList | InvalidInput {
  const text = annotationOf(namespace, Annotation.acceptFrom);
  if (!parsed.has(namespace)) {
    try {
      parsed.set(namespace, setting(Annotation.acceptFrom, text, parseNamespaceList) ?? NOBODY);
    } catch (error) {
      if (!(error instanceof InvalidInput)) throw error;
      parsed.set(namespace, error);
    }
  }
  return parsed.get(namespace)!;
}

/** Why the destination does not agree to a copy from the namespace `from`, or undefined if it does. */
export function objection(
  destination: Namespace,
  from: string,
  backing: Backing,
  policy: Policy,
): Hindrance | undefined {
  const accepted = acceptedBy(destination);
  if (accepted instanceof InvalidInput) {
    const message = `the namespace's ${Annotation.acceptFrom} is malformed; its owner must fix it`;
    return { reason: Reason.InvalidConsent, message };
  }
  if (accepted.excludes(from)) {
    const message = `the namespace's ${Annotation.acceptFrom} excludes ${from}; only its owner can lift that`;
    return { reason: Reason.Excluded, message };
  }
  if (backing === "placeholder" || accepted.has(from)) return undefined;

  const remedy = `annotate the namespace with ${Annotation.acceptFrom}=${from}`;
  if (policy.isProtected(destination.metadata.name)) {
    return {
      reason: Reason.ProtectedNamespace,
      message: `it is protected and has not agreed; ${remedy}`,
    };
  }
  if (backing === "secretCopy" || policy.isTrusted(from)) return undefined;
  return { reason: Reason.NoConsent, message: `it has not agreed; ${remedy}` };
}
