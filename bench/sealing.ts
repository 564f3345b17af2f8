import { createPrivateKey, privateDecrypt } from "node:crypto";
import { join } from "node:path";
import pMap from "p-map";
import { range } from "ramda";
import { Keyring } from "../cli/keys/keyring";
import { listKeys, loadKey } from "../cli/keys/keys";
import { sealedInCluster, SealedSecrets } from "../cli/keys/sealed-secrets";
import { parseSealedValue } from "../cli/keys/sealed-value";
import { ROOT } from "../scripts/paths";
import { ControlPlane } from "../scripts/sandbox/control-plane";
import { keySecret, makeKeyPair, SEALED_SECRET_CRD, sealValue } from "../scripts/sandbox/sealing";
import { until } from "../scripts/sandbox/wait";
import { type Figure, timed } from "./figure";

const KEYS = 30;
const SEALED_SECRETS = 500;
const VALUES_EACH = 4;
const VALUES = SEALED_SECRETS * VALUES_EACH;
const KEY_HOME = "kube-system";

/** `keys verify` on a cluster whose SealedSecrets were each sealed for the newest key of their day. */
export async function sealing(): Promise<Figure[]> {
  // Of the controller's default size, and one after another, as it makes them.
  const pairs = await pMap(range(0, KEYS), () => makeKeyPair("rsa:4096"), { concurrency: 1 });
  const plane = new ControlPlane();
  try {
    await plane.start();
    const { client } = plane;
    await plane.apply([
      SEALED_SECRET_CRD,
      ...pairs.map((pair, index) => keySecret(KEY_HOME, `sealed-secrets-key${100 + index}`, pair)),
    ]);
    await until("the SealedSecret CRD", () => client.list(SealedSecrets));

    const privateKeys = pairs.map(({ key }) => createPrivateKey(key));
    const operations: (() => unknown)[] = [];
    for (const index of range(0, SEALED_SECRETS)) {
      const key = privateKeys[Math.floor((index * KEYS) / SEALED_SECRETS)]!;
      const name = `app-${String(index).padStart(4, "0")}`;
      const oaep = { key, oaepHash: "sha256", oaepLabel: Buffer.from(`default/${name}`) };
      const values = range(0, VALUES_EACH).map(() => sealValue(key, `default/${name}`, "value"));
      for (const { sessionKey } of values.map(text => parseSealedValue(text)!)) {
        operations.push(() => privateDecrypt(oaep, sessionKey));
      }
      const spec = { encryptedData: Object.fromEntries(values.entries()) };
      await client.create(SealedSecrets, { metadata: { namespace: "default", name }, spec });
    }

    const command = [join(ROOT, "lib/cli.js"), "keys", "verify", "-n", KEY_HOME];
    const measured = await timed(() => plane.run(process.execPath, command));
    const baseline = await timed(async () => operations.forEach(operation => operation()));
    const keyring = new Keyring(
      (await listKeys(client, KEY_HOME, [])).map(key => loadKey(key, [])),
    );
    await keyring.openAll(await sealedInCluster(client), () => undefined);

    const work = `Verify ${VALUES} values against ${KEYS} keys`;
    return [
      {
        work: `${work}, beside one a value`,
        unit: "RSA operations",
        measured: keyring.rsaOperations,
        baseline: VALUES,
        goal: 1.2,
      },
      {
        work: `${work}, beside one RSA operation a value`,
        unit: "ms",
        measured,
        baseline,
        goal: 2,
      },
    ];
  } finally {
    await plane.stop();
  }
}
