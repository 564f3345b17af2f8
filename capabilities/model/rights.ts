import type { Kind } from "./kinds";
import type { Rule } from "./objects";

/** Something that the module's service account may do, and why it must. */
export interface Right {
  group: string;
  resource: string;
  verbs: string[];
  reason: string;
  /** Only objects of these names. */
  names?: string[];
  /** Only in the module's own namespace. */
  local?: boolean;
}

export const FOLLOW = ["list", "watch"];
/** Server-side apply is a patch, and a create when the object is new. */
export const APPLY = ["create", "patch"];

export function right(
  { group, plural }: Kind,
  verbs: string[],
  reason: string,
  scope: Pick<Right, "names" | "local"> = {},
): Right {
  return { group, resource: plural, verbs, reason, ...scope };
}

export const statusRight = (kind: Kind): Right => ({
  ...right(kind, ["patch"], `Write the status of a ${kind.kind}.`),
  resource: `${kind.plural}/status`,
});

export const ruleOf = ({ group, resource, verbs, names }: Right): Rule => ({
  apiGroups: [group],
  resources: [resource],
  verbs,
  ...(names && { resourceNames: names }),
});
