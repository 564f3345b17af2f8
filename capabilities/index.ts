import { annotationGuard } from "./annotation-guard";
import { managedSecret } from "./managed-secret";
import { readConfinement } from "./read-confinement";

export { peprRbac } from "./controller/pepr-rbac";
export { startWarden } from "./controller/warden";
export { annotationGuard, managedSecret, readConfinement };

export const capabilities = [annotationGuard, readConfinement, managedSecret];
