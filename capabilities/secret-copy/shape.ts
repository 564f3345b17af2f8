/** What a copy or a placeholder should be, given what is there. */
import { omit } from "ramda";
import { digestOf } from "../model/content";
import { Annotation, CopyRole, Label } from "../model/names";
import { annotationOf, keyOf, type Metadata, type Ref } from "../model/objects";
import { type Copyable, type Held, minimumOf } from "./copyable";
import type { Offer } from "./offers";

type Entries = Record<string, string>;

export type Step =
  | { action: "create"; object: Copyable; existing?: undefined }
  /** `recreate` is for a change that the API server refuses in place: of type, or of an immutable. */
  | { action: "update" | "recreate" | "empty"; object: Copyable; existing: Held }
  | { action: "delete"; object?: undefined; existing: Held };

const MARKS = [Annotation.keptLabels, Annotation.keptAnnotations, Annotation.filled];

/**
 * The labels and annotations of an object that holds the offer, or nothing. Others' entries stay;
 * those that we kept from the source are listed on the object, so that they can be taken off again.
 */
function marked(
  metadata: Metadata,
  offer: Offer | undefined,
  marks: Entries,
  unwanted: string[] = [],
): Metadata {
  const keptBefore = (mark: string): string[] => metadata.annotations?.[mark]?.split(",") ?? [];
  const listing = (mark: string, entries: Entries = {}): Entries =>
    Object.keys(entries).length > 0 ? { [mark]: Object.keys(entries).sort().join(",") } : {};
  const stale = [...keptBefore(Annotation.keptAnnotations), ...MARKS, ...unwanted];
  return {
    ...metadata,
    labels: {
      ...omit(keptBefore(Annotation.keptLabels), metadata.labels ?? {}),
      ...offer?.labels,
      [Label.copy]: metadata.labels?.[Label.copy] ?? CopyRole.replica,
    },
    annotations: {
      ...omit(stale, metadata.annotations ?? {}),
      ...offer?.annotations,
      ...listing(Annotation.keptLabels, offer?.labels),
      ...listing(Annotation.keptAnnotations, offer?.annotations),
      ...marks,
    },
  };
}

function sameEntries(a: Entries = {}, b: Entries = {}): boolean {
  const keys = Object.keys(a);
  return keys.length === Object.keys(b).length && keys.every(key => a[key] === b[key]);
}

const sameMarks = (a: Metadata, b: Metadata): boolean =>
  sameEntries(a.labels, b.labels) && sameEntries(a.annotations, b.annotations);

/** The step that makes the target a copy, or undefined if it is one already. */
export function copyStep(
  target: Ref,
  existing: Held | undefined,
  offer: Offer,
  source: Ref,
): Step | undefined {
  const marks = { [Annotation.copyFrom]: keyOf(source) };
  const fresh = (): Copyable => ({ ...offer.content, metadata: marked(target, offer, marks) });
  if (!existing) return { action: "create", object: fresh() };

  const sameValues = existing.digest === offer.digest;
  if (existing.type !== offer.content.type || (existing.immutable && !sameValues)) {
    return { action: "recreate", object: fresh(), existing };
  }
  const metadata = marked(existing.metadata, offer, marks, [Annotation.lastApplied]);
  const immutable = existing.immutable || offer.content.immutable;
  const isRight =
    sameValues && sameMarks(metadata, existing.metadata) && !immutable === !existing.immutable;
  return isRight
    ? undefined
    : { action: "update", object: { ...offer.content, immutable, metadata }, existing };
}

const pointer = (placeholder: Held): Entries => ({
  [Annotation.copyFrom]: annotationOf(placeholder, Annotation.copyFrom) ?? "",
});

export function fillStep(existing: Held, offer: Offer): Step | undefined {
  const metadata = marked(existing.metadata, offer, {
    ...pointer(existing),
    [Annotation.filled]: "true",
  });
  if (existing.digest === offer.digest && sameMarks(metadata, existing.metadata)) return undefined;
  return {
    action: "update",
    object: { ...offer.content, immutable: existing.immutable, metadata },
    existing,
  };
}

/** Only values that we put there are taken away: a placeholder may start with some of its own. */
export function emptyStep(existing: Held): Step | undefined {
  const { type, immutable } = existing;
  const data = minimumOf(type);
  if (annotationOf(existing, Annotation.filled) === undefined) return undefined;
  if (immutable && existing.digest !== digestOf({ data })) return undefined;
  const metadata = marked(existing.metadata, undefined, pointer(existing));
  return { action: "empty", object: { type, immutable, data, metadata }, existing };
}
