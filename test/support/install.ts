import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { pipeline } from "node:stream";
import { connect, TLSSocket } from "node:tls";
import { Secrets } from "../../capabilities/model/kinds";
import { MODULE_NAMESPACE } from "../../capabilities/model/names";
import { LOOPBACK } from "../../scripts/sandbox/daemon";
import { HostedModule } from "../../scripts/sandbox/hosted-module";
import { eventually, type TestCluster } from "./cluster";
import { LAST_APPLIED, secret } from "./objects";

/**
 * Stands in for the pods and the Service of whatever is installed, and changes none of its objects.
 * So the API server checks the installed certificate, and sends the installed path.
 */
export function usePods(cluster: TestCluster) {
  let tls;
  const sockets = new Set();
  const service = createServer().on("connect", (_, socket) => {
    sockets.add(socket);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    const front = new TLSSocket(socket, { isServer: true, ...tls });
    const { port } = cluster.module.admission;
    const back = connect({ host: LOOPBACK, port, ca: readFileSync(cluster.tls.cert) });
    pipeline(front, back, front, () => socket.destroy());
  });

  async function stop() {
    sockets.forEach(socket => socket.destroy());
    if (service.listening) await once(service.close(), "close");
    if (!cluster.module) return;
    await cluster.module.stop();
  }
  afterAll(stop);

  return {
    stop,
    /** As a rollout does: the pods read the code, the certificate and the path once, at start. */
    async start(name?: string) {
      await stop();
      cluster.module ??= new HostedModule(cluster, { name, keepWebhooks: true, logLevel: "debug" });
      const at = { namespace: MODULE_NAMESPACE, name: `${cluster.module.name}-tls` };
      const { data } = await cluster.client.get(Secrets, at);
      tls = { cert: atob(data["tls.crt"]), key: atob(data["tls.key"]) };
      await cluster.module.host();
      await once(service.listen(cluster.serviceSocket), "listening");
    },
    /** Runs an uninstall while the pods are alive. That they lose their rights is then no fault. */
    async outlive(uninstall: () => Promise<unknown>) {
      expect(cluster.missingRights()).toEqual([]);
      await uninstall();
      await eventually(async () => expect(await leftOver(cluster)).toEqual([]));
      expect(await cluster.leaks()).toEqual([]);
      await stop();
      cluster.module = undefined;
    },
  };
}

/** What the API server says to a Secret that client-side apply has annotated. */
export const tryAnnotated = (cluster: TestCluster, namespace = "default") =>
  cluster.client
    .create(Secrets, secret(namespace, "probe", { annotations: LAST_APPLIED }), { dryRun: true })
    .then(
      () => "accepted",
      error => error.message,
    );

/** What is left of an install, less what an uninstall is meant to keep. */
export async function leftOver(cluster: TestCluster) {
  const kinds = [
    "validatingwebhookconfigurations,mutatingwebhookconfigurations",
    "validatingadmissionpolicies,validatingadmissionpolicybindings",
    "clusterroles,clusterrolebindings,roles,rolebindings",
    "deployments,services,serviceaccounts,secrets,configmaps",
  ];
  const { stdout } = await cluster.kubectl([
    "get",
    kinds.join(),
    "-n",
    MODULE_NAMESPACE,
    "-o=name",
  ]);
  return stdout.split("\n").filter(name => name.includes("secret-warden"));
}
