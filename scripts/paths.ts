import { join } from "node:path";

export const ROOT = join(__dirname, "..");
export const DIST = join(ROOT, "dist");
export const MANIFEST = join(DIST, "secret-warden.yaml");
export const EXAMPLES = join(ROOT, "hello-pepr-style-examples");
