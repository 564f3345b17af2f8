import { a } from "pepr";
import { Admission } from "../controller/admission";
import { WardenCapability } from "../controller/capability";
import { Secrets } from "../model/kinds";
import { judgeAnnotations } from "./judge";
import { carriesAnyOf, guardTwin, HOOKED_ANNOTATIONS } from "./native";

/** Meets the threat of tools that show "only metadata", and with it a Secret's values. */
export const annotationGuard = new WardenCapability({
  name: "annotation-guard",
  description: "Denies Secrets that repeat their values in annotations.",
  twins: [guardTwin],
  interests: [
    {
      webhook: "Validate",
      kinds: [Secrets],
      operations: ["CREATE", "UPDATE"],
      when: carriesAnyOf(HOOKED_ANNOTATIONS),
    },
  ],
});

const { When } = annotationGuard;
const { admit } = new Admission(annotationGuard);

When(a.Secret).IsCreatedOrUpdated().Validate(admit(judgeAnnotations));
