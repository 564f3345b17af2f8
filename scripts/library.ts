import { rmSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";
import { ROOT } from "./paths";
import { run } from "./run";

const LIB = join(ROOT, "lib");

/** Compiles what the npm package ships into lib/: the command, and the capabilities for import. */
export async function buildLibrary(): Promise<void> {
  await build({
    absWorkingDir: ROOT,
    entryPoints: { cli: "cli/main.ts", index: "capabilities/index.ts" },
    outdir: LIB,
    bundle: true,
    packages: "external",
    platform: "node",
    target: "node20",
  });
}

async function preparePackage(): Promise<void> {
  rmSync(LIB, { recursive: true, force: true });
  await Promise.all([
    buildLibrary(),
    run("tsc", ["--project", "tsconfig.library.json"], { cwd: ROOT }),
  ]);
}

if (require.main === module) void preparePackage();
