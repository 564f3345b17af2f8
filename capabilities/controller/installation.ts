import { carryOut, throwIfAny } from "../cluster/bulk";
import type { Client } from "../cluster/client";
import { explain } from "../cluster/errors";
import { type Standing, timestamp } from "../model/conditions";
import { ClusterRoles, ConfigMaps, ownedBy, ValidatingWebhooks } from "../model/kinds";
import { MODULE_NAMESPACE } from "../model/names";
import type { NativePolicy } from "../model/native-policy";
import type { OwnerReference } from "../model/objects";
import { Reason } from "../model/reasons";
import {
  type Mode,
  POLICY_NAME,
  type PolicyStatus,
  SecretPolicies,
  type SecretPolicy,
} from "../model/secret-policy";
import { InvalidInput } from "../model/text";
import type { EventReporter } from "./events";
import { type Footprint, INSTALLED_MARK } from "./footprint";
import { log } from "./log";
import type { NativePolicies } from "./native-policies";
import type { Settings } from "./settings";
import { writeStatus } from "./status";

export interface Installation {
  client: Client;
  settings: Settings;
  natives: NativePolicies;
  events: EventReporter;
  footprint: Footprint;
  /** The mode of the policy that a first install makes. */
  firstMode: Mode;
}

const POLICY_MISSING: Standing = {
  ok: false,
  reason: Reason.PolicyMissing,
  message:
    `The SecretPolicy "${POLICY_NAME}" was deleted, so Secret Warden holds still: native policies ` +
    `stay, no grant is added and no copy is changed. Apply the SecretPolicy again.`,
};

/** Brings the first SecretPolicy, the native policies and the policy's status into being. */
export async function reconcileInstallation(installation: Installation): Promise<void> {
  const { client, settings, natives, footprint } = installation;
  const owner = await findOwner(client, settings.moduleName);
  await keepPolicy(installation, owner);

  const { object, current } = settings;
  const twins = footprint.twins.flatMap(twin => {
    const description = current && twin.describe(current);
    return description ? [{ ...description, name: twin.name }] : [];
  });
  const wanted = [...footprint.authorChecks, ...twins];
  const failures = await carryOut(wanted, native => natives.advance(native, owner));

  // Until each twin is described, a status would call the policy ready too soon, or undo itself.
  if (object && twins.length === footprint.twins.length) {
    const obstacles = wanted.flatMap(native => {
      const failure = failures.find(({ step }) => step === native);
      const obstacle = failure ? explain(failure.error) : natives.obstacle(native);
      return obstacle ? [`${native.name}: ${obstacle}`] : [];
    });
    const ready: Standing =
      obstacles.length === 0
        ? { ok: true, reason: Reason.InForce, message: "This policy is in force." }
        : { ok: false, reason: Reason.Installing, message: `Waiting for ${obstacles.join("; ")}.` };
    await writeStatus(client, SecretPolicies, object, ready, statusOf(object, wanted, natives));
  }
  throwIfAny(failures);
}

/**
 * What we install is owned by the module's ClusterRole, so the garbage collector removes it on any
 * uninstall. `pepr dev` makes no role; there the webhook, which it removes on exit, is the owner.
 */
async function findOwner(client: Client, name: string): Promise<OwnerReference> {
  for (const kind of [ClusterRoles, ValidatingWebhooks]) {
    const object = await client.get(kind, { name }, { metadataOnly: true });
    if (object) return ownedBy(kind, object);
  }
  throw new InvalidInput(`the ClusterRole ${name} is missing; install the bundle again`);
}

async function keepPolicy(installation: Installation, owner: OwnerReference): Promise<void> {
  const { client, settings, events, firstMode: mode } = installation;
  const at = { name: INSTALLED_MARK, namespace: MODULE_NAMESPACE };
  const mark = await client.get(ConfigMaps, at);
  if (settings.object) {
    if (mark?.metadata.ownerReferences?.[0]?.uid !== owner.uid) {
      await client.apply(ConfigMaps, { metadata: { ...at, ownerReferences: [owner] } });
    } else {
      const message = `The SecretPolicy "${POLICY_NAME}" is back.`;
      events.report(ConfigMaps, mark, { ok: true, reason: Reason.InForce, message });
    }
  } else if (mark ?? settings.lastKnown) {
    log.warn(POLICY_MISSING.message);
    if (mark) events.report(ConfigMaps, mark, POLICY_MISSING);
  } else if (!(await settings.readLive())) {
    const spec = { annotationGuard: { mode }, readConfinement: { mode } };
    await client.create(SecretPolicies, { metadata: { name: POLICY_NAME }, spec });
  }
}

function statusOf(
  object: SecretPolicy,
  wanted: NativePolicy[],
  natives: NativePolicies,
): PolicyStatus {
  return {
    protectedNamespaces: [
      ...new Set([...(object.spec?.protectedNamespaces ?? []), MODULE_NAMESPACE]),
    ],
    nativePolicies: wanted.map(({ name }) => {
      const action = natives.actionOf(name);
      const before = object.status?.nativePolicies?.find(entry => entry.name === name);
      return { name, action, since: before?.action === action ? before.since : timestamp() };
    }),
  };
}
