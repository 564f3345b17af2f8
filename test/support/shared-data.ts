import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../../scripts/paths";

const DATA = process.env.SECRET_WARDEN_TEST_DATA ?? join(ROOT, "../shared/data");

/** A folder of public manifests that are not ours to commit. Without it, its suites skip and say so. */
export function sharedData(folder: string) {
  const path = join(DATA, folder);
  const present = existsSync(path);
  if (!present) process.stderr.write(`Skipping the tests that read ${path}: it is absent.\n`);
  return {
    present,
    path,
    files: present ? readdirSync(path).map(file => join(path, file)) : [],
    describe: present ? describe : describe.skip,
    test: present ? test : test.skip,
  };
}
