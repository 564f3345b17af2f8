import { assocPath } from "ramda";
import type { Footprint } from "../../capabilities/controller/footprint";
import { ClusterRoles, typed } from "../../capabilities/model/kinds";
import { Label, PRODUCT } from "../../capabilities/model/names";
import { bindingObject, policyObject } from "../../capabilities/model/native-policy";
import type { KubeObject } from "../../capabilities/model/objects";
import { markerRule, SECRET_VERBS } from "../../capabilities/read-confinement/rules";
import { isDeployment, restricted } from "./pods";
import { moduleRbac } from "./rbac";
import { isWebhookConfiguration, withConditions } from "./webhooks";

export const MANIFEST_HEADER = `# This file holds a private key: do not commit it. Apply it with --server-side.
# To uninstall, give kubectl delete the selector ${Label.application}=${PRODUCT}. Without it, the
# namespace goes with every Pepr module in it, and the CRDs take external managers' Secrets.
`;

/** Marks an object as one that an uninstall removes. */
const removable = <T extends KubeObject>(object: T): T =>
  assocPath(["metadata", "labels", Label.application], PRODUCT, object);

/** Optional. `admin` and `edit` already have these verbs on Secrets, so their holders gain no reach. */
export const AGGREGATE_MARKER = removable(
  typed(ClusterRoles, {
    metadata: {
      name: `${PRODUCT}-aggregate-marker`,
      labels: {
        [`${ClusterRoles.group}/aggregate-to-admin`]: "true",
        [`${ClusterRoles.group}/aggregate-to-edit`]: "true",
      },
    },
    rules: [markerRule(SECRET_VERBS)],
  }),
);

/** The install's objects in the order to apply them, from those that `pepr build` wrote. */
export function manifestOf(fromPepr: KubeObject[], footprint: Footprint): KubeObject[] {
  const ofKind = (kind: string): KubeObject[] => fromPepr.filter(object => object.kind === kind);
  const ours = [
    ...footprint.authorChecks.flatMap(check => [policyObject(check), bindingObject(check)!]),
    ...ofKind("ServiceAccount"),
    ...moduleRbac(footprint.rights),
    ...footprint.roles,
    ...["Secret", "Service"].flatMap(ofKind),
    ...fromPepr.filter(isDeployment).map(restricted),
    ...fromPepr
      .filter(isWebhookConfiguration)
      .map(hooks => withConditions(hooks, footprint.interests)),
  ];
  return [...ofKind("Namespace"), ...footprint.crds, ...ours.map(removable)];
}
