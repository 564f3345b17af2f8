/** `npm run build`: runs `pepr build`, and turns what it leaves into everything an install needs. */
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { PRODUCT } from "../capabilities/model/names";
import { manifestOf } from "./bundle/manifest";
import { DIST, MANIFEST, ROOT } from "./paths";
import { run } from "./run";
import { parseObjects, printObjects } from "./yaml-documents";

async function build(): Promise<void> {
  rmSync(DIST, { recursive: true, force: true });
  const { stdout, stderr } = await run("npx", ["pepr", "build"], {
    cwd: ROOT,
    mayFail: true,
    // Pepr would write the builder's level into the Deployments.
    env: { LOG_LEVEL: undefined },
  });
  const fromPepr = join(DIST, `pepr-module-${PRODUCT}.yaml`);
  // On a TypeScript error Pepr exits 0 and writes nothing.
  if (!existsSync(fromPepr)) throw new Error(`pepr build left no bundle:\n${stdout}\n${stderr}`);

  // Pepr logs each binding as the capabilities load.
  process.env.LOG_LEVEL = "warn";
  const { capabilities } = await import("../capabilities");
  const { footprintOf } = await import("../capabilities/controller/footprint");
  const objects = manifestOf(
    parseObjects(readFileSync(fromPepr, "utf8")),
    footprintOf(capabilities),
  );
  writeFileSync(MANIFEST, printObjects(objects), { mode: 0o600 });
  console.log(`Built ${relative(ROOT, MANIFEST)}`);
}

build().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 1;
});
