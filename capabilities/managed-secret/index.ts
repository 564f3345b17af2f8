import { a } from "pepr";
import { Admission } from "../controller/admission";
import { type Interest, WardenCapability } from "../controller/capability";
import { annotationsOf, literal } from "../model/cel";
import { Annotation } from "../model/names";
import { Reason } from "../model/reasons";
import { addMount, judgeMount } from "./admit-mount";
import { authorChecks } from "./author-checks";
import { managedSecretCrd, secretManagers } from "./crd";
import { FIXED_WORKLOADS, MUTABLE_WORKLOADS } from "./mount";
import { rights, roles } from "./rights";
import { settingsTwin } from "./settings-twin";
import { watchManagedSecrets } from "./watch";

const when = (["object", "oldObject"] as const)
  .map(side => `${literal(Annotation.mount)} in ${annotationsOf(side)}`)
  .join(" || ");

/** Meets the threat of credentials that people invent, commit and never rotate. */
export const managedSecret = new WardenCapability({
  name: "managed-secret",
  description: "Generates, fetches and mounts the secrets that an application declares.",
  crds: [managedSecretCrd],
  policySchema: { secretManagers },
  authorChecks,
  twins: [settingsTwin],
  rights,
  roles,
  interests: (["Mutate", "Validate"] as const).flatMap((webhook): Interest[] => [
    { webhook, kinds: MUTABLE_WORKLOADS, operations: ["CREATE", "UPDATE"], when },
    { webhook, kinds: FIXED_WORKLOADS, operations: ["CREATE"], when },
  ]),
  watch: watchManagedSecrets,
});

const { When } = managedSecret;
const { admit, mutate } = new Admission(managedSecret);
const mount = mutate(Reason.Mounted, addMount);

for (const kind of [a.Deployment, a.StatefulSet, a.DaemonSet, a.CronJob]) {
  When(kind).IsCreatedOrUpdated().Mutate(mount).Validate(admit(judgeMount));
}
for (const kind of [a.Job, a.Pod]) When(kind).IsCreated().Mutate(mount).Validate(admit(judgeMount));
