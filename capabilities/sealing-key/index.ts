import { a } from "pepr";
import { Admission } from "../controller/admission";
import { WardenCapability } from "../controller/capability";
import { Namespaces, Secrets } from "../model/kinds";
import { FOLLOW, right } from "../model/rights";
import { FollowedKeys, judgeLossLive } from "./census";
import { judgePlace } from "./judge";
import { guardTwins, KEY_COMES_OR_GOES, LABELLED } from "./native";

const keys = new FollowedKeys();

/** Meets the threats of a sealed-secrets key that is lost, or kept where many can read it. */
export const sealingKey = new WardenCapability({
  name: "sealing-key",
  description: "Refuses to delete the last copy of a sealed-secrets key.",
  twins: guardTwins(keys.spares),
  watch: keys.watch,
  rights: [
    right(Secrets, FOLLOW, "Tell which sealing keys have a twin."),
    right(Namespaces, ["get"], "Let a sealing key go with its namespace."),
  ],
  interests: [
    {
      webhook: "Validate",
      kinds: [Secrets],
      operations: ["CREATE", "UPDATE"],
      when: KEY_COMES_OR_GOES,
    },
    // A webhook that matched every DELETE, whatever its conditions, would make the API server
    // refuse to delete a Secret that has outlived its namespace.
    {
      webhook: "Validate",
      kinds: [Secrets],
      operations: ["DELETE"],
      when: KEY_COMES_OR_GOES,
      objectSelector: LABELLED,
    },
  ],
});

const { When } = sealingKey;
const { admit } = new Admission(sealingKey);

When(a.Secret).IsCreatedOrUpdated().Validate(admit(judgePlace));
When(a.Secret).IsUpdated().Validate(admit(judgeLossLive));
When(a.Secret).IsDeleted().Validate(admit(judgeLossLive));
