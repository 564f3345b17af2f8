import { z } from "zod";
import type { Path } from "./documents";

/** Kubernetes reads a null as an absent field, and in a map of text as empty text. */
export const textMapShape = z
  .record(
    z.string(),
    z
      .string()
      .nullable()
      .transform(text => text ?? ""),
  )
  .nullish()
  .transform(map => map ?? undefined);

export const optional = <T extends z.ZodType>(shape: T): z.ZodType<z.output<T> | undefined> =>
  shape.nullish().transform(value => value ?? undefined);

export const metadataShape = z.looseObject({
  name: optional(z.string()).transform(name => name ?? ""),
  namespace: optional(z.string()),
  labels: textMapShape,
  annotations: textMapShape,
});

export interface Fault {
  path: Path;
  /** It names fields, and never a value. */
  message: string;
}

const TYPE_NAMES: Record<string, string> = {
  array: "a list",
  object: "a map",
  record: "a map",
  string: "text",
};

export function faultOf({ issues: [issue] }: z.ZodError): Fault {
  const path = issue!.path as Path;
  const field = z.core.toDotPath(path) || "the document";
  return { path, message: `${field} ${complaintOf(issue!)}` };
}

function complaintOf(issue: z.core.$ZodIssue): string {
  const quoting = "(quote a number, or a word such as true or Off)";
  switch (issue.code) {
    case "invalid_type":
      return `must be ${TYPE_NAMES[issue.expected] ?? `a ${issue.expected}`}${issue.expected === "string" ? ` ${quoting}` : ""}`;
    case "invalid_value":
      return `must be one of ${issue.values.map(value => JSON.stringify(value)).join(", ")}`;
    case "unrecognized_keys":
      return `has no field ${JSON.stringify(issue.keys[0])}`;
    default:
      return `is not valid: ${issue.message}`;
  }
}

/** What is first wrong with a value from a file, if anything. */
export function checkShape(shape: z.ZodType, value: unknown): Fault | undefined {
  const { error } = shape.safeParse(value);
  return error && faultOf(error);
}
