import { pickBy } from "ramda";
import { type Content, digestOf } from "../model/content";
import { Annotation, GROUP, Label, VALUE_ANNOTATIONS } from "../model/names";
import { Reason } from "../model/reasons";
import type { SecretCopy } from "../model/secret-copy";
import type { Policy } from "../model/secret-policy";
import { InvalidInput, someOf } from "../model/text";
import { type Copyable, isLabelledSource, missingForType, neverCopied } from "./copyable";
import { type Terms, termsOfResource, termsOfSource } from "./terms";

type Entries = Record<string, string>;

/** Why something is not copied, with the remedy. */
export interface Hindrance {
  reason: string;
  message: string;
}

/** What one set of terms makes of a source: where it goes, and what its copies hold. */
export interface Offer {
  /** The SecretCopy that makes the offer. Undefined for the source's own annotations. */
  origin?: string;
  terms: Terms;
  name: string;
  content: Content & Pick<Copyable, "type" | "immutable">;
  digest: string;
  labels: Entries;
  annotations: Entries;
  /** Keys that are asked for, and that the source lacks. */
  absentKeys: string[];
}

export interface Problem extends Hindrance {
  origin?: string;
}

/** Each would make a tool act on the copy: ours, sealed-secrets, or Argo CD with its credentials. */
export const isNeverKept = (key: string, policy: Policy): boolean =>
  key.startsWith(`${GROUP}/`) ||
  [
    Annotation.lastApplied,
    ...VALUE_ANNOTATIONS,
    ...policy.annotationGuard.extraAnnotations,
    Label.sealingKey,
    "argocd.argoproj.io/secret-type",
  ].includes(key);

/** The source's own offer first, then those of its SecretCopies by name: the order of precedence. */
export function offersOf(
  source: Copyable | undefined,
  resources: SecretCopy[],
  policy: Policy,
): { offers: Offer[]; problems: Problem[] } {
  const asks: [origin: string | undefined, read: () => Terms][] = resources
    .toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))
    .map(({ metadata, spec }) => [metadata.name, () => termsOfResource(spec)]);
  if (source && isLabelledSource(source)) asks.unshift([undefined, () => termsOfSource(source)]);

  const offers: Offer[] = [];
  const problems: Problem[] = [];
  for (const [origin, read] of asks) {
    const result = offerOf(source, read, policy);
    if ("reason" in result) problems.push({ ...result, origin });
    else offers.push({ ...result, origin });
  }
  return { offers, problems };
}

function offerOf(
  source: Copyable | undefined,
  read: () => Terms,
  policy: Policy,
): Offer | Hindrance {
  if (!source) {
    return {
      reason: Reason.SourceUnavailable,
      message: "The source does not exist. Create it, or correct spec.source.",
    };
  }
  const sort = neverCopied(source);
  if (sort) {
    return {
      reason: Reason.NeverCopied,
      message: `The source is ${sort}, which is never copied. Copy another object.`,
    };
  }
  try {
    return select(source, read(), policy);
  } catch (error) {
    if (!(error instanceof InvalidInput)) throw error;
    return { reason: Reason.InvalidSettings, message: `${error.message}.` };
  }
}

function select(source: Copyable, terms: Terms, policy: Policy): Offer {
  const only = (keys: string[] | undefined, entries: Entries = {}): Entries => {
    const wanted = new Set(keys);
    return keys ? pickBy((_, key) => wanted.has(key), entries) : entries;
  };
  const kept = (keys: string[], entries?: Entries): Entries =>
    only(
      keys.filter(key => !isNeverKept(key, policy)),
      entries,
    );

  const { type, immutable, metadata } = source;
  const data = only(terms.keys, source.data);
  const binaryData = source.binaryData && only(terms.keys, source.binaryData);
  const present = Object.keys({ ...data, ...binaryData });
  const needed = terms.keys ? missingForType(type, present) : [];
  if (needed.length > 0) {
    throw new InvalidInput(
      `keys: a Secret of type ${type} needs ${needed.join(" and ")}; add that to the list`,
    );
  }
  if (terms.keys && present.length === 0) {
    throw new InvalidInput(
      `keys: the source has none of ${someOf(terms.keys)}; list keys that it has`,
    );
  }
  const content = { type, immutable, data, binaryData };
  return {
    terms,
    name: terms.name ?? metadata.name,
    content,
    digest: digestOf(content),
    labels: kept(terms.keepLabels, metadata.labels),
    annotations: kept(terms.keepAnnotations, metadata.annotations),
    absentKeys: (terms.keys ?? []).filter(key => !present.includes(key)),
  };
}
