import * as z from "zod";
import { readyColumns, statusFields } from "./conditions";
import { defineCrd, validations } from "./crd";
import { defineKind } from "./kinds";
import { Limit } from "./limits";
import { GROUP, VERSION } from "./names";
import type { KubeObject } from "./objects";
import { DATA_KEY, METADATA_KEY, NAMESPACE_GLOB, NAMESPACE_NAME, OBJECT_NAME } from "./syntax";

const text = (pattern: RegExp): z.ZodString => z.string().max(Limit.entryLength).regex(pattern);
const listOf = (pattern: RegExp): z.ZodArray<z.ZodString> =>
  z.array(text(pattern)).min(1).max(Limit.listEntries);

export const secretCopySpecSchema = z
  .strictObject({
    source: z.strictObject({
      kind: z.enum(["Secret", "ConfigMap"]).default("Secret"),
      namespace: text(NAMESPACE_NAME),
      name: text(OBJECT_NAME),
    }),
    toNamespaces: listOf(NAMESPACE_GLOB)
      .optional()
      .describe("Names or globs. A leading ! excludes."),
    toSelector: z
      .string()
      .min(1)
      .max(Limit.selectorLength)
      .optional()
      .describe(
        "A label selector, as for kubectl -l. With toNamespaces, a namespace must match both.",
      ),
    toName: text(OBJECT_NAME).optional().describe("The copies' name. Default: the source's."),
    keys: listOf(DATA_KEY).optional().describe("Copy only these keys."),
    keepLabels: listOf(METADATA_KEY).optional().describe("Labels that the copies inherit."),
    keepAnnotations: listOf(METADATA_KEY)
      .optional()
      .describe("Annotations that the copies inherit."),
  })
  .meta(
    validations([
      "has(self.toNamespaces) || has(self.toSelector)",
      "say where to copy: set toNamespaces, toSelector or both",
    ]),
  );

const statusSchema = z.object({
  ...statusFields,
  copies: z.number().optional().describe("Targets that have the source's current value."),
  skipped: z.number().optional().describe("Targets that do not. The Ready condition says why."),
});

export type SecretCopySpec = z.output<typeof secretCopySpecSchema>;

export interface SecretCopy extends KubeObject {
  spec: SecretCopySpec;
  status?: z.infer<typeof statusSchema>;
}

export const SecretCopies = defineKind<SecretCopy>(
  `${GROUP}/${VERSION}`,
  "SecretCopy",
  "secretcopies",
);

export const secretCopyCrd = defineCrd({
  kind: SecretCopies,
  scope: "Cluster",
  schema: z
    .object({ spec: secretCopySpecSchema, status: statusSchema.optional() })
    .describe("Copies a Secret or ConfigMap that cannot be labelled."),
  columns: [
    { name: "Namespace", type: "string", jsonPath: ".spec.source.namespace" },
    { name: "Source", type: "string", jsonPath: ".spec.source.name" },
    { name: "Copies", type: "integer", jsonPath: ".status.copies" },
    ...readyColumns,
  ],
});
