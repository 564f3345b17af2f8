import * as z from "zod";
import { planMount } from "../../capabilities/managed-secret/admit-mount";
import { externalsOf } from "../../capabilities/managed-secret/declaration";
import { MANAGERS, missingSetting } from "../../capabilities/managed-secret/managers";
import {
  FIXED_WORKLOADS,
  MUTABLE_WORKLOADS,
  podSpecPath,
} from "../../capabilities/managed-secret/mount";
import { Limit } from "../../capabilities/model/limits";
import {
  BUILT_IN_MANAGER,
  isKeyName,
  KEY_NAME_RULE,
  type ManagedSecret,
  ManagedSecrets,
  specSchema,
} from "../../capabilities/model/managed-secret";
import { Annotation } from "../../capabilities/model/names";
import { annotationOf } from "../../capabilities/model/objects";
import { Reason } from "../../capabilities/model/reasons";
import { quote } from "../../capabilities/model/text";
import { allow, refuse } from "../../capabilities/model/verdict";
import { checkShape } from "../shapes";
import { admissible, type Judge } from "./admissible";

const [firstShape, ...otherShapes] = MANAGERS.map(({ name, settings }) => {
  const manager = z.literal(name);
  return z
    .strictObject(settings)
    .partial()
    .extend({ manager: name === BUILT_IN_MANAGER ? manager.optional() : manager });
});

const entryShape = z.discriminatedUnion("manager", [firstShape!, ...otherShapes], {
  error: ({ code }) =>
    code === "invalid_union"
      ? `use one of ${MANAGERS.map(({ name }) => name).join(", ")}`
      : undefined,
});

const secretsShape = z
  .record(z.string().refine(isKeyName, KEY_NAME_RULE), entryShape)
  .refine(secrets => Object.keys(secrets).length > 0, "it is empty; give each key a map, as in {}")
  .refine(
    secrets => Object.keys(secrets).length <= Limit.managedKeys,
    `the limit is ${Limit.managedKeys} keys`,
  );

const judgeSettings: Judge<ManagedSecret> = ({ object: { metadata, spec } }, policy) => {
  for (const { key, manager, operator, settings } of externalsOf(metadata.name, spec, policy)) {
    const setting = missingSetting(operator, settings);
    if (!setting) continue;
    const remedy = `set it here, or in the SecretPolicy's secretManagers.${manager}`;
    return refuse(
      Reason.InvalidSettings,
      `Key ${quote(key)} lacks the setting ${setting}; ${remedy}.`,
    );
  }
  return allow();
};

const named = z.looseObject({ name: z.string() });
const containers = z
  .array(
    named.extend({ volumeMounts: z.array(named.extend({ mountPath: z.string() })).optional() }),
  )
  .optional();
const podShape = z.looseObject({
  volumes: z.array(named).optional(),
  containers,
  initContainers: containers,
});

/** The ManagedSecret may be in the cluster already, so it is taken to exist. */
const judgeMount: Judge<ManagedSecret> = async ({ object }, policy) => {
  if (annotationOf(object, Annotation.mount) === undefined) return allow();
  const shape = podSpecPath(object).reduceRight<z.ZodType>(
    (inner, field) => z.looseObject({ [field]: inner.optional() }),
    podShape,
  );
  const fault = checkShape(shape, object);
  if (fault) return refuse(Reason.InvalidManifest, `${fault.message}.`);
  return (await planMount(object, policy, name => ({ metadata: { name }, spec: { secrets: {} } })))
    .verdict;
};

export const MANAGED_SECRET_KINDS = [
  admissible({
    kind: ManagedSecrets,
    fields: { spec: specSchema.extend({ secrets: secretsShape }).strict() },
    judges: [judgeSettings],
  }),
  ...[...MUTABLE_WORKLOADS, ...FIXED_WORKLOADS].map(kind =>
    admissible({ kind, judges: [judgeMount] }),
  ),
];
