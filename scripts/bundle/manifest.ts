import type { Footprint } from "../../capabilities/controller/footprint";
import { bindingObject, policyObject } from "../../capabilities/model/native-policy";
import type { KubeObject } from "../../capabilities/model/objects";
import { moduleRbac } from "./rbac";
import { isWebhookConfiguration, withConditions } from "./webhooks";

/** The install's objects in the order to apply them, from those that `pepr build` wrote. */
export function manifestOf(fromPepr: KubeObject[], footprint: Footprint): KubeObject[] {
  const ofKind = (kind: string): KubeObject[] => fromPepr.filter(object => object.kind === kind);
  return [
    ...ofKind("Namespace"),
    ...footprint.crds,
    ...footprint.authorChecks.flatMap(check => [policyObject(check), bindingObject(check)!]),
    ...ofKind("ServiceAccount"),
    ...moduleRbac(footprint.rights),
    ...footprint.roles,
    ...["Secret", "Service", "Deployment"].flatMap(ofKind),
    ...fromPepr
      .filter(isWebhookConfiguration)
      .map(hooks => withConditions(hooks, footprint.interests)),
  ];
}
