import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { spawnSync } from "node:child_process";
import { ROOT } from "../../scripts/paths";
import { run } from "../../scripts/run";
import { CACHE } from "../../scripts/sandbox/tools";
import { linkPackages, skipTypeCheck } from "./scratch";

const COMMIT = "2e48f7a";
const BUILT = join(CACHE, `version-0.1-${COMMIT}`);

/** False in a shallow clone or a source archive, where the tests that need 0.1 are skipped. */
export const hasVersion01 = () =>
  existsSync(BUILT) ||
  spawnSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: ROOT }).status === 0;

/** The dist/ of version 0.1, built once from its commit. It uses our packages. */
export async function buildOf01(): Promise<string | undefined> {
  if (!hasVersion01()) return undefined;
  if (existsSync(BUILT)) return BUILT;
  mkdirSync(CACHE, { recursive: true });
  const cwd = mkdtempSync(`${BUILT}-source-`);
  try {
    await run("git", ["archive", "--output", join(cwd, "source.tar"), COMMIT], { cwd: ROOT });
    await run("tar", ["-xf", "source.tar"], { cwd });
    linkPackages(cwd);
    skipTypeCheck(cwd);
    await run("npm", ["run", "build"], { cwd });
    // Another test file may have got there first.
    if (!existsSync(BUILT)) renameSync(join(cwd, "dist"), BUILT);
    return BUILT;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
