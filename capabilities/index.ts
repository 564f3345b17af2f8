import { annotationGuard } from "./annotation-guard";
import { managedSecret } from "./managed-secret";

export { peprRbac } from "./controller/pepr-rbac";
export { startWarden } from "./controller/warden";
export { annotationGuard, managedSecret };

export const capabilities = [annotationGuard, managedSecret];
