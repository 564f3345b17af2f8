import { ClusterRoles, Secrets, typed } from "../model/kinds";
import { ManagedSecrets } from "../model/managed-secret";
import { PRODUCT } from "../model/names";
import type { ClusterRole } from "../model/objects";
import { FOLLOW, right, statusRight } from "../model/rights";
import { EXTERNAL_KINDS } from "./managers";
import { MUTABLE_WORKLOADS } from "./mount";

const KEEP = ["get", ...FOLLOW, "create", "update", "delete"];

export const rights = [
  right(ManagedSecrets, ["get", ...FOLLOW], "Follow what applications declare."),
  statusRight(ManagedSecrets),
  right(Secrets, KEEP, "Keep generated values, and see the operators' Secrets arrive."),
  ...EXTERNAL_KINDS.map(({ kind }) =>
    right(kind, KEEP, "Have its operator fetch an external key."),
  ),
  ...MUTABLE_WORKLOADS.map(kind =>
    right(kind, ["get", ...FOLLOW, "patch"], "Keep a ManagedSecret's volume mounted."),
  ),
];

const addedTo = (builtIn: string, verbs: string[]): ClusterRole =>
  typed(ClusterRoles, {
    metadata: {
      name: `${PRODUCT}-managed-secrets-${builtIn}`,
      labels: { [`${ClusterRoles.group}/aggregate-to-${builtIn}`]: "true" },
    },
    rules: [{ apiGroups: [ManagedSecrets.group], resources: [ManagedSecrets.plural], verbs }],
  });

/** They open nothing new: the check on authors asks for the rights on the Secret itself. */
export const roles = [
  addedTo("view", ["get", ...FOLLOW]),
  addedTo("edit", ["create", "update", "patch", "delete", "deletecollection"]),
];
