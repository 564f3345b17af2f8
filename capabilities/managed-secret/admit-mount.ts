import type { Client } from "../cluster/client";
import { type ManagedSecret, ManagedSecrets } from "../model/managed-secret";
import { annotationOf, type KubeObject } from "../model/objects";
import { Reason } from "../model/reasons";
import type { Policy } from "../model/secret-policy";
import { InvalidInput } from "../model/text";
import { allow, refuse, type Verdict, warn, type Write } from "../model/verdict";
import { asksForMount, FIXED_WORKLOADS, MOUNT_SETTINGS, mounted, mountRequestOf } from "./mount";
import { volumeOf } from "./volume";

type Find = (name: string) => Promise<ManagedSecret | undefined> | ManagedSecret | undefined;

/** The workload as it should be. One that cannot be mounted stays as it is, and is told why. */
export async function planMount(
  workload: KubeObject,
  policy: Policy,
  find: Find,
): Promise<{ workload: KubeObject; verdict: Verdict }> {
  try {
    const request = mountRequestOf(workload);
    if (!request) return { workload: mounted(workload), verdict: allow() };
    const resource = await find(request.name);
    if (!resource) return { workload, verdict: missing(workload, request.name) };
    const mount = { volume: volumeOf(resource, policy), mountPath: request.mountPath };
    return { workload: mounted(workload, mount), verdict: allow() };
  } catch (error) {
    if (!(error instanceof InvalidInput)) throw error;
    const message = `The secrets cannot be mounted: ${error.message}.`;
    return { workload, verdict: refuse(Reason.NotMounted, message) };
  }
}

function missing(workload: KubeObject, name: string): Verdict {
  const cause = `There is no ManagedSecret ${name} in this namespace`;
  return FIXED_WORKLOADS.some(({ kind }) => kind === workload.kind)
    ? refuse(
        Reason.NotMounted,
        `${cause}, and a ${workload.kind} cannot get a volume later. Create it first.`,
      )
    : warn(Reason.NotMounted, `${cause}. Its volume is mounted once you create it.`);
}

async function plan(
  { object, oldObject }: Write<KubeObject>,
  policy: Policy,
  client: Client,
): ReturnType<typeof planMount> {
  if (![object, oldObject].some(asksForMount)) return { workload: object, verdict: allow() };
  const { namespace } = object.metadata;
  return planMount(object, policy, name => client.get(ManagedSecrets, { name, namespace }));
}

export const addMount = async (...request: Parameters<typeof plan>): Promise<KubeObject> =>
  (await plan(...request)).workload;

export async function judgeMount(...request: Parameters<typeof plan>): Promise<Verdict> {
  const [{ object, oldObject }] = request;
  const { verdict } = await plan(...request);
  // A fault that got in while we were down must not block other updates, such as of a finalizer.
  const isOld =
    oldObject &&
    MOUNT_SETTINGS.every(key => annotationOf(object, key) === annotationOf(oldObject, key));
  return isOld && !verdict.allowed ? warn(verdict.reason, verdict.message ?? "") : verdict;
}
