import { join } from "node:path";
import { devDependencies, version } from "../../package.json";
import { run } from "../../scripts/run";
import { ENFORCE, useCluster } from "../support/cluster";
import { putToWork, usePods } from "../support/install";
import { testInstall } from "../support/package-host";

const cluster = useCluster({ module: false });
const pods = usePods(cluster);

const host = testInstall(cluster, devDependencies.pepr, async checkout => {
  await run("npm", ["pack"], { cwd: checkout });
  return join(checkout, `secret-warden-${version}.tgz`);
});

test("that module confines, copies and generates under its own name", async () => {
  await host.build();
  await cluster.kubectl(["apply", "--server-side", "-f", host.manifest]);
  await pods.start("pepr-platform");
  await cluster.setPolicy(ENFORCE);
  await putToWork(cluster);
  const { roles } = JSON.parse((await cluster.warden(["audit", "-o", "json"])).stdout);
  expect(roles).toContainEqual(
    expect.objectContaining({ name: "pepr-platform", effect: "builtIn" }),
  );
  expect(cluster.module.watcher.log).not.toContain('pepr-platform\\" cannot');
}, 600_000);
