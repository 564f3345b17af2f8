import { a } from "pepr";
import { Admission } from "../controller/admission";
import { type Interest, WardenCapability } from "../controller/capability";
import {
  ClusterRoleBindings,
  ClusterRoles,
  RoleBindings,
  Roles,
  Secrets,
  typed,
} from "../model/kinds";
import { Annotation, DEPLOYER_ROLE } from "../model/names";
import { Reason } from "../model/reasons";
import { APPLY, FOLLOW, right } from "../model/rights";
import { confineRole, judgeRole, rewriteWarnings } from "./judge";
import { confinementTwin, GRANT_KEEPER, grantAuthors, mentionsSecrets } from "./native";
import { watchGrants } from "./reconciler";
import { markerRule, READ_VERBS, SECRET_VERBS } from "./rules";

const interest: Omit<Interest, "webhook"> = {
  kinds: [ClusterRoles],
  operations: ["CREATE", "UPDATE"],
  when: mentionsSecrets(Annotation.secretReadVerbs),
};

/** Meets the threat of a ClusterRole that reads Secrets, and so reads those of kube-system. */
export const readConfinement = new WardenCapability({
  name: "read-confinement",
  description: "Confines ClusterRoles' Secret reads to unprotected namespaces.",
  roles: [
    typed(ClusterRoles, { metadata: { name: DEPLOYER_ROLE }, rules: [markerRule(READ_VERBS)] }),
  ],
  authorChecks: [grantAuthors],
  twins: [confinementTwin],
  interests: [
    { ...interest, webhook: "Mutate" },
    { ...interest, webhook: "Validate" },
  ],
  rights: [
    right(ClusterRoles, ["get", ...FOLLOW], "Find marked roles."),
    right(ClusterRoleBindings, ["get", ...FOLLOW], "Find the subjects of marked roles."),
    right(Roles, [...FOLLOW, ...APPLY, "delete"], "Make and end grants."),
    right(
      RoleBindings,
      ["get", ...FOLLOW, ...APPLY, "delete"],
      "Find subjects; make and end grants.",
    ),
    right(
      Secrets,
      SECRET_VERBS,
      "RBAC lets us grant only what we hold. This spares us `bind` and `escalate`.",
    ),
    {
      group: GRANT_KEEPER.group,
      resource: GRANT_KEEPER.resource,
      verbs: [GRANT_KEEPER.verb],
      reason: "Pass the native check on who may write a grant.",
    },
  ],
  watch: watchGrants,
});

const { When } = readConfinement;
const { admit, mutate } = new Admission(readConfinement);

When(a.ClusterRole)
  .IsCreatedOrUpdated()
  .Mutate(mutate(Reason.Confined, confineRole, rewriteWarnings))
  .Validate(admit(judgeRole));
