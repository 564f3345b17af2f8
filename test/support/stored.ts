import { request } from "undici";
import type { TestCluster } from "./cluster";
import { base64 } from "./planted";

const PLURALS = { SecretPolicy: "secretpolicies", SecretCopy: "secretcopies" };
const BUILT_IN_GROUPS = ["v1", "apps", "rbac.authorization.k8s.io"];

/** Puts an object into etcd as it is, UID and status included, as if an earlier version had left it there. */
export async function store({ etcd }: TestCluster, object) {
  const { apiVersion, kind, metadata } = object;
  const [group] = apiVersion.split("/");
  const path = [
    BUILT_IN_GROUPS.includes(group) ? undefined : group,
    PLURALS[kind] ?? `${kind.toLowerCase()}s`,
    metadata.namespace,
    metadata.name,
  ];
  const body = JSON.stringify({
    key: base64(`/registry/${path.filter(Boolean).join("/")}`),
    value: base64(JSON.stringify(object)),
  });
  const response = await request(`${etcd}/v3/kv/put`, { method: "POST", body });
  if (response.statusCode !== 200) throw new Error(await response.body.text());
  await response.body.dump();
}
