import * as z from "zod";
import type { Kind } from "../../capabilities/model/kinds";
import type { KubeObject } from "../../capabilities/model/objects";
import type { Policy } from "../../capabilities/model/secret-policy";
import type { Verdict, Write } from "../../capabilities/model/verdict";
import { metadataShape } from "../shapes";

export type Judge<T extends KubeObject> = (
  write: Write<T>,
  policy: Policy,
) => Verdict | Promise<Verdict>;

/** What admission does with one kind. It mirrors the capabilities' bindings. */
export interface Admissible<T extends KubeObject = KubeObject> {
  kind: Kind;
  clusterScoped?: boolean;
  /** The fields that the decisions read. The API server checks these before any webhook. */
  fields?: z.ZodRawShape;
  /** The object as the API server hands it to a webhook. */
  defaulted?(object: T): T;
  rewrite?: {
    reason: string;
    message: string;
    apply(write: Write<T>, policy: Policy): T;
    warnings(write: Write<T>, policy: Policy): string[];
  };
  judges: Judge<T>[];
}

export const admissible = <T extends KubeObject>(entry: Admissible<T>): Admissible =>
  entry as unknown as Admissible;

export const shapeOf = ({ kind, fields }: Admissible): z.ZodType =>
  z.looseObject({
    apiVersion: z.literal(kind.apiVersion),
    kind: z.literal(kind.kind),
    metadata: metadataShape,
    ...fields,
  });
