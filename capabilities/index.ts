import { annotationGuard } from "./annotation-guard";

export { peprRbac } from "./controller/pepr-rbac";
export { startWarden } from "./controller/warden";
export { annotationGuard };

export const capabilities = [annotationGuard];
