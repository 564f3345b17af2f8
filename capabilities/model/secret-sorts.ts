/** What a Secret is to the product, as far as more than one capability must know. */
import { CopyRole, Label } from "./names";
import { type KubeObject, labelOf } from "./objects";

export const roleOf = (object: KubeObject | undefined): string | undefined =>
  labelOf(object, Label.copy);

/** A copy or a placeholder: its data is its source's. */
export const isCopy = (object: KubeObject): boolean =>
  roleOf(object) === CopyRole.replica || roleOf(object) === CopyRole.placeholder;

/** Types whose content Kubernetes or Helm acts on. They are never copied, made or adopted. */
export const RESERVED_SORTS = new Map([
  ["kubernetes.io/service-account-token", "a service-account token"],
  ["bootstrap.kubernetes.io/token", "a bootstrap token"],
  ["helm.sh/release.v1", "a Helm release"],
]);

export const RESERVED_TYPES = [...RESERVED_SORTS.keys()];
