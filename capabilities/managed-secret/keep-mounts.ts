import { assocPath, equals, path, pick } from "ramda";
import type { Cache } from "../cluster/cache";
import { isRefusal } from "../cluster/errors";
import type { Standing } from "../model/conditions";
import { type Kind, typed } from "../model/kinds";
import { Annotation } from "../model/names";
import {
  annotationOf,
  isBeingDeleted,
  keyOf,
  type KubeObject,
  type Ref,
  kindKey,
  parseKindKey,
} from "../model/objects";
import { Reason } from "../model/reasons";
import { planMount } from "./admit-mount";
import type { Context } from "./context";
import { fault } from "./fault";
import { asksForMount, MOUNT_SETTINGS, MUTABLE_WORKLOADS, podSpecPath } from "./mount";

/** Enough to see that the Pod template or the request has changed. Other workloads are not held. */
function keep(workload: KubeObject): KubeObject | undefined {
  if (!asksForMount(workload)) return undefined;
  const { name, namespace, uid, generation, resourceVersion, annotations = {} } = workload.metadata;
  return {
    metadata: {
      name,
      namespace,
      uid,
      generation,
      resourceVersion,
      annotations: pick(MOUNT_SETTINGS, annotations),
    },
  };
}

const index = (workload: KubeObject): string[] => [
  keyOf({ ...workload.metadata, name: annotationOf(workload, Annotation.mount)?.trim() ?? "" }),
];

const essence = (workload: KubeObject | undefined): unknown =>
  workload && pick(["uid", "generation", "annotations"], workload.metadata);

/** The webhook mounts on the way in. This follows later changes, and writes that it missed. */
export async function watchMounts(context: Context): Promise<void> {
  const { engine, resources, settings, nativePolicies } = context;
  const caches = await Promise.all(
    MUTABLE_WORKLOADS.map((kind: Kind) => engine.follow(kind, { metadataOnly: true, keep, index })),
  );
  const queue = engine.queue(key => {
    const { kind: kindName, at } = parseKindKey(key);
    return keepMount(context, MUTABLE_WORKLOADS.find(({ kind }) => kind === kindName)!, at);
  });
  const wake = ({ kind }: Cache<KubeObject>, { metadata }: KubeObject): void =>
    queue.add(kindKey(kind.kind, metadata));
  const wakeAll = (): void => caches.forEach(cache => cache.all().forEach(one => wake(cache, one)));

  for (const cache of caches) {
    cache.subscribe((now, before) => {
      if (!equals(essence(now), essence(before))) wake(cache, (now ?? before)!);
    });
    resources.subscribe((now, before) => {
      if (!now || equals(now.spec, before?.spec)) return;
      cache.lookUp(keyOf(now.metadata)).forEach(workload => wake(cache, workload));
    });
  }
  settings.onChange(wakeAll);
  nativePolicies.onChange(wakeAll);
}

async function keepMount(context: Context, kind: Kind, at: Ref): Promise<void> {
  const { client, settings, nativePolicies, events } = context;
  if (!settings.current || !nativePolicies.authorChecksInForce()) return;
  const live = await client.get(kind, at);
  if (!live || isBeingDeleted(live)) return;
  // Read live, after the workload: a lagging cache would undo what the webhook has just mounted.
  const { workload, verdict } = await planMount(typed(kind, live), settings.current, name =>
    client.get(context.resources.kind, { name, namespace: at.namespace }),
  );
  const trouble = verdict.message ?? verdict.warnings[0];
  let standing: Standing = trouble
    ? fault(Reason.NotMounted, trouble)
    : { ok: true, reason: Reason.Mounted, message: `Its volumes follow ${Annotation.mount}.` };
  if (!equals(workload, live)) {
    const where = podSpecPath(workload);
    const lists = pick(
      ["volumes", "containers", "initContainers"],
      path(where, workload) as Record<string, unknown>,
    );
    const patch = assocPath(where, lists, { metadata: pick(["resourceVersion"], live.metadata) });
    await client.patch(kind, at, patch).catch(error => {
      if (!isRefusal(error)) throw error;
      standing = fault(
        Reason.NotMounted,
        `The volume was refused (${error.reason}). Add status.volume to the Pod template by hand to see why.`,
      );
    });
  }
  events.report(kind, live, standing, { topic: Annotation.mount });
}
