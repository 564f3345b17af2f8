import { annotationGuard } from "./annotation-guard";

export { startWarden } from "./controller/warden";
export { annotationGuard };

export const capabilities = [annotationGuard];
