import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./paths";

/** Compiles what the npm package ships into lib/: the command, and the capabilities for import. */
export async function buildLibrary(): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: { cli: "cli/main.ts", index: "capabilities/index.ts" },
    outdir: join(ROOT, "lib"),
    bundle: true,
    packages: "external",
    platform: "node",
    target: "node20",
  });
}

if (require.main === module) void buildLibrary();
