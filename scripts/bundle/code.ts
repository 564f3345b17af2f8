import { isBuiltin } from "node:module";
import { gzipSync } from "node:zlib";

/**
 * What Pepr's image can load, by its Dockerfile at this version. Pepr leaves all of its own
 * dependencies out of a bundle, but the image drops several, such as commander and ramda/es.
 */
export const IMAGE = {
  version: "1.1.4",
  packages: [
    "@kubernetes/client-node",
    "express",
    "fast-json-patch",
    "http-status-codes",
    "kubernetes-fluent-client",
    "pepr",
    "pino",
    "prom-client",
    "ramda",
  ],
};

/** A Secret holds 1 MiB. Helm's release Secret is the tighter fit: it has the code twice, in base64. */
export const MOST_GZIPPED_KIB = 350;

export const requiredPackages = (code: string): string[] =>
  [...new Set([...code.matchAll(/\b(?:require|import)\("([^"]+)"\)/g)].map(match => match[1]!))]
    // The image's Node is newer than ours may be.
    .filter(name => !name.startsWith("node:") && !isBuiltin(name));

/** Throws for a bundle that builds but would fail in the cluster. */
export function checkCode(code: string): void {
  const missing = requiredPackages(code).filter(name => !IMAGE.packages.includes(name));
  if (missing.length > 0) {
    throw new Error(
      `The bundle loads ${missing.join(", ")}, which Pepr's image lacks. Remove the import.`,
    );
  }
  const size = Math.ceil(gzipSync(code).length / 1024);
  if (size > MOST_GZIPPED_KIB) {
    throw new Error(
      `The bundle is ${size} KiB gzipped, and a Helm release has room for ${MOST_GZIPPED_KIB}. ` +
        `Remove a dependency.`,
    );
  }
}
