import { a } from "pepr";
import { Admission } from "../controller/admission";
import { type Interest, WardenCapability } from "../controller/capability";
import { ConfigMaps, Namespaces, Secrets } from "../model/kinds";
import { CopyRole, GROUP, Label, VERSION } from "../model/names";
import { FOLLOW, right, statusRight } from "../model/rights";
import { SecretCopies, secretCopyCrd } from "../model/secret-copy";
import { COPYABLE_KINDS } from "./copyable";
import { judgeConsent, judgeCopySettings, judgeSecretCopy } from "./judge";
import {
  replicaAuthors,
  secretCopyAuthors,
  SETS_CONSENT,
  SETS_COPY_SETTINGS,
  sourceAuthors,
} from "./native";
import { wakeSource, watchCopies } from "./watch";

const validating: Pick<Interest, "webhook" | "operations"> = {
  webhook: "Validate",
  operations: ["CREATE", "UPDATE"],
};

/** Meets the threats of replicators: planting a Secret anywhere, and pulling any Secret. */
export const secretCopy = new WardenCapability({
  name: "secret-copy",
  description: "Copies labelled Secrets and ConfigMaps where both sides agree.",
  crds: [secretCopyCrd],
  authorChecks: [sourceAuthors, replicaAuthors, secretCopyAuthors],
  interests: [
    { ...validating, kinds: COPYABLE_KINDS, when: SETS_COPY_SETTINGS },
    { ...validating, kinds: [Namespaces], when: SETS_CONSENT },
    { ...validating, kinds: [SecretCopies], when: "true" },
  ],
  rights: [
    ...COPYABLE_KINDS.flatMap(kind => [
      right(kind, ["get", ...FOLLOW], "Read sources, copies, and what stands in a copy's place."),
      right(kind, ["create", "update", "delete"], "Make, repair and prune copies."),
      right(kind, ["patch"], "Write the status annotation of a source that asks for it."),
    ]),
    right(Namespaces, ["get"], "Confirm that consent is withdrawn before a copy is deleted."),
    right(SecretCopies, FOLLOW, "Follow SecretCopies."),
    statusRight(SecretCopies),
  ],
  watch: watchCopies,
});

const { When } = secretCopy;
const { admit } = new Admission(secretCopy);
const secretCopyKind = {
  group: GROUP,
  version: VERSION,
  kind: SecretCopies.kind,
  plural: SecretCopies.plural,
};

When(a.Secret).IsCreatedOrUpdated().Validate(admit(judgeCopySettings));
When(a.ConfigMap).IsCreatedOrUpdated().Validate(admit(judgeCopySettings));
When(a.Namespace).IsCreatedOrUpdated().Validate(admit(judgeConsent));
When(a.GenericKind, secretCopyKind).IsCreatedOrUpdated().Validate(admit(judgeSecretCopy));

When(a.Secret)
  .IsCreatedOrUpdated()
  .WithLabel(Label.copy, CopyRole.source)
  .Watch(wakeSource(Secrets));
When(a.ConfigMap)
  .IsCreatedOrUpdated()
  .WithLabel(Label.copy, CopyRole.source)
  .Watch(wakeSource(ConfigMaps));
