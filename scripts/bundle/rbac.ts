import { partition } from "ramda";
import {
  ClusterRoleBindings,
  ClusterRoles,
  type Kind,
  RoleBindings,
  Roles,
  typed,
} from "../../capabilities/model/kinds";
import { MODULE_NAME, MODULE_NAMESPACE } from "../../capabilities/model/names";
import type { Binding, KubeObject, Ref, Role } from "../../capabilities/model/objects";
import { type Right, ruleOf } from "../../capabilities/model/rights";

/** The service account's roles and bindings. Pepr's own are too wide in places and too narrow in others. */
export function moduleRbac(rights: Right[]): KubeObject[] {
  const [local, clusterWide] = partition(right => right.local === true, rights);
  return [
    ...bound(ClusterRoles, ClusterRoleBindings, { name: MODULE_NAME }, clusterWide),
    ...bound(Roles, RoleBindings, { name: MODULE_NAME, namespace: MODULE_NAMESPACE }, local),
  ];
}

function bound(
  role: Kind<Role>,
  binding: Kind<Binding>,
  metadata: Ref,
  rights: Right[],
): KubeObject[] {
  return [
    typed(role, { metadata, rules: rights.map(ruleOf) }),
    typed(binding, {
      metadata,
      roleRef: { apiGroup: role.group, kind: role.kind, name: metadata.name },
      subjects: [{ kind: "ServiceAccount", name: MODULE_NAME, namespace: MODULE_NAMESPACE }],
    }),
  ];
}
