import { mergeAll } from "ramda";
import { ClusterRoles, ConfigMaps, Crds, defineKind, Events, Namespaces } from "../model/kinds";
import { MODULE_NAME, PRODUCT } from "../model/names";
import {
  AdmissionPolicies,
  AdmissionPolicyBindings,
  type NativePolicy,
  type Twin,
} from "../model/native-policy";
import type { ClusterRole, Crd } from "../model/objects";
import { APPLY, FOLLOW, right, type Right, statusRight } from "../model/rights";
import { SecretPolicies, secretPolicyCrd } from "../model/secret-policy";
import type { Interest, WardenCapability } from "./capability";

/** What a set of capabilities needs in a cluster. */
export interface Footprint {
  crds: Crd[];
  roles: ClusterRole[];
  authorChecks: NativePolicy[];
  twins: Twin[];
  interests: Interest[];
  rights: Right[];
}

/** A ConfigMap that says a SecretPolicy has existed, so that a deleted one is not made anew. */
export const INSTALLED_MARK = `${PRODUCT}-installed`;

export const PeprStores = defineKind("pepr.dev/v1", "PeprStore");

export function footprintOf(capabilities: WardenCapability[], moduleName = MODULE_NAME): Footprint {
  const parts = capabilities.map(capability => capability.parts);
  const crds = [
    secretPolicyCrd(mergeAll(parts.map(part => part.policySchema ?? {}))),
    ...parts.flatMap(part => part.crds ?? []),
  ];
  const authorChecks = parts.flatMap(part => part.authorChecks ?? []);
  const twins = parts.flatMap(part => part.twins ?? []);
  const rights = [
    ...engineRights(moduleName, crds, [...authorChecks, ...twins]),
    ...parts.flatMap(part => part.rights ?? []),
  ];
  return {
    crds,
    roles: parts.flatMap(part => part.roles ?? []),
    authorChecks,
    twins,
    rights,
    interests: parts.flatMap(part => part.interests ?? []),
  };
}

function engineRights(moduleName: string, crds: Crd[], natives: { name: string }[]): Right[] {
  const ourCrds = { names: crds.map(crd => crd.metadata.name) };
  const ourNatives = { names: natives.map(native => native.name) };
  return [
    right(Crds, APPLY, "Pepr's image installs its own CRD at each start.", {
      names: [`${PeprStores.plural}.${PeprStores.group}`],
    }),
    right(PeprStores, ["get", ...FOLLOW, ...APPLY], "Pepr opens its stores at each start.", {
      local: true,
    }),
    right(Crds, ["get", ...APPLY], "Install our CRDs where the bundle did not.", ourCrds),
    right(SecretPolicies, ["get", ...FOLLOW, "create"], "Follow the policy; make the first one."),
    statusRight(SecretPolicies),
    right(ConfigMaps, ["get", ...APPLY], "Tell a deleted policy from a first install.", {
      names: [INSTALLED_MARK],
      local: true,
    }),
    right(ClusterRoles, ["get"], "Find the owner that ties native policies to the install.", {
      names: [moduleName],
    }),
    right(AdmissionPolicies, FOLLOW, "See whether our native policies are in force."),
    right(AdmissionPolicyBindings, FOLLOW, "See whether our native policies are bound."),
    right(AdmissionPolicies, [...APPLY, "update"], "Keep our native policies in step.", ourNatives),
    right(
      AdmissionPolicyBindings,
      [...APPLY, "update", "delete"],
      "Bind them, or not, by mode.",
      ourNatives,
    ),
    right(Namespaces, FOLLOW, "Find where grants and copies belong."),
    right(Events, ["get", ...APPLY], "Explain what was done or skipped, once."),
  ];
}
