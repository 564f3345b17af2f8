import { pathToFileURL } from "node:url";
import { peerDependencies } from "../../package.json";
import { run } from "../../scripts/run";
import { useCluster } from "../support/cluster";
import { testInstall } from "../support/package-host";

const [OLDEST_PEPR] = /[\d.]+/.exec(peerDependencies.pepr);

async function committed(checkout: string) {
  const git = (...args: string[]) => run("git", args, { cwd: checkout });
  await git("init");
  await git("add", ".");
  await git(
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.com",
    "commit",
    "--no-gpg-sign",
    "-m",
    "All",
  );
  return `git+${pathToFileURL(checkout)}`;
}

describe("installed from a git URL, beside the oldest Pepr that it supports", () => {
  testInstall(useCluster({ module: false }), OLDEST_PEPR, committed);
});
