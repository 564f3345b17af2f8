import { map } from "ramda";
import * as z from "zod";
import { judgeAnnotations } from "../../capabilities/annotation-guard/judge";
import { ClusterRoles, ConfigMaps, Namespaces, Secrets } from "../../capabilities/model/kinds";
import type { ClusterRole, Secret } from "../../capabilities/model/objects";
import { Reason } from "../../capabilities/model/reasons";
import {
  SecretCopies,
  type SecretCopy,
  secretCopySpecSchema,
} from "../../capabilities/model/secret-copy";
import { SecretPolicies } from "../../capabilities/model/secret-policy";
import { confineRole, judgeRole, rewriteWarnings } from "../../capabilities/read-confinement/judge";
import {
  judgeConsent,
  judgeCopySettings,
  judgeSecretCopy,
} from "../../capabilities/secret-copy/judge";
import { judgePlace } from "../../capabilities/sealing-key/judge";
import { policyFields } from "../policy-file";
import { textMapShape } from "../shapes";
import { type Admissible, admissible } from "./admissible";
import { MANAGED_SECRET_KINDS } from "./managed-secret";

const texts = z.array(z.string());
const ruleShape = z.looseObject({
  verbs: texts,
  apiGroups: texts.optional(),
  resources: texts.optional(),
  resourceNames: texts.optional(),
});

export const KINDS: Admissible[] = [
  admissible<Secret>({
    kind: Secrets,
    fields: { type: z.string().optional(), data: textMapShape, stringData: textMapShape },
    defaulted: ({ stringData = {}, data, type = "Opaque", ...secret }) => ({
      ...secret,
      type,
      data: { ...data, ...map(text => Buffer.from(text).toString("base64"), stringData) },
    }),
    judges: [judgeAnnotations, judgeCopySettings, judgePlace],
  }),
  admissible({
    kind: ConfigMaps,
    fields: { data: textMapShape, binaryData: textMapShape },
    judges: [judgeCopySettings],
  }),
  admissible({ kind: Namespaces, clusterScoped: true, judges: [judgeConsent] }),
  admissible<SecretCopy>({
    kind: SecretCopies,
    clusterScoped: true,
    fields: {
      spec: secretCopySpecSchema.refine(
        ({ toNamespaces, toSelector }) => toNamespaces ?? toSelector,
        "set toNamespaces, toSelector or both",
      ),
    },
    defaulted: copy => ({ ...copy, spec: secretCopySpecSchema.parse(copy.spec) }),
    judges: [judgeSecretCopy],
  }),
  admissible<ClusterRole>({
    kind: ClusterRoles,
    clusterScoped: true,
    fields: { rules: z.array(ruleShape).optional() },
    rewrite: {
      reason: Reason.Confined,
      message: "Admission would store it in its confined form, which --print-confined prints.",
      apply: confineRole,
      warnings: rewriteWarnings,
    },
    judges: [judgeRole],
  }),
  admissible({ kind: SecretPolicies, clusterScoped: true, fields: policyFields, judges: [] }),
  ...MANAGED_SECRET_KINDS,
];
