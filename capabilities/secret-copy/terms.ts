import { NameList, parseNamespaceList, splitList } from "../model/name-list";
import { Annotation, CopyRole, Label, LEGACY_SEALING_KEY } from "../model/names";
import { annotationOf, type KubeObject, type Namespace } from "../model/objects";
import type { SecretCopySpec } from "../model/secret-copy";
import { roleOf } from "../model/secret-sorts";
import { parseSelector, type Selector } from "../model/selector";
import { DATA_KEY, isObjectName, METADATA_KEY } from "../model/syntax";
import { InvalidInput, quote } from "../model/text";

/** The namespaces that match a list and a selector. With neither, there are none. */
export class Audience {
  constructor(
    private readonly list?: NameList,
    private readonly selector?: Selector,
  ) {}

  get isEmpty(): boolean {
    return !this.selector && !this.list?.included.length;
  }

  /** The namespaces that are asked for by name. */
  get named(): string[] {
    return this.list?.literals ?? [];
  }

  has({ metadata: { name, labels } }: Namespace): boolean {
    if (this.isEmpty || this.list?.excludes(name)) return false;
    // Beside a selector, a list of nothing but exclusions only takes away.
    const listed = !this.list?.included.length || this.list.has(name);
    return listed && (this.selector?.(labels) ?? true);
  }
}

/** How a source is to be copied, by its annotations or by a SecretCopy. */
export interface Terms {
  push: Audience;
  pull: Audience;
  name?: string;
  keys?: string[];
  keepLabels: string[];
  keepAnnotations: string[];
}

/** Parses a setting that may be absent. An error says which setting it was. */
export function setting<T>(
  where: string,
  text: string | undefined,
  parse: (text: string) => T,
): T | undefined {
  try {
    return text === undefined ? undefined : parse(text);
  } catch (error) {
    throw error instanceof InvalidInput ? new InvalidInput(`${where}: ${error.message}`) : error;
  }
}

/** Throws InvalidInput if the label or an annotation is malformed. */
export function termsOfSource(source: KubeObject): Terms {
  const read = <T>(key: string, parse: (text: string) => T): T | undefined =>
    setting(key, annotationOf(source, key), parse);
  const audience = (list: string, selector: string): Audience =>
    new Audience(read(list, parseNarrowList), read(selector, parseSelector));

  setting(Label.copy, roleOf(source), checkRole);
  return {
    push: audience(Annotation.toNamespaces, Annotation.toSelector),
    pull: audience(Annotation.allowNamespaces, Annotation.allowSelector),
    name: read(Annotation.toName, parseName),
    keys: read(Annotation.keys, text => notEmpty(parseKeys(text, DATA_KEY))),
    keepLabels: read(Annotation.keepLabels, text => parseKeys(text, METADATA_KEY)) ?? [],
    keepAnnotations: read(Annotation.keepAnnotations, text => parseKeys(text, METADATA_KEY)) ?? [],
  };
}

export function termsOfResource(spec: SecretCopySpec): Terms {
  const list = spec.toNamespaces && new NameList(spec.toNamespaces);
  return {
    push: new Audience(list, setting("spec.toSelector", spec.toSelector, parseSelector)),
    pull: new Audience(),
    name: setting("spec.toName", spec.toName, parseName),
    keys: spec.keys,
    keepLabels: spec.keepLabels ?? [],
    keepAnnotations: spec.keepAnnotations ?? [],
  };
}

/** A template that rendered to nothing must neither prune every copy nor widen a selector. */
function parseNarrowList(text: string): NameList {
  notEmpty(splitList(text));
  return parseNamespaceList(text);
}

function notEmpty(entries: string[]): string[] {
  if (entries.length === 0) throw new InvalidInput("it is empty; give an entry, or remove it");
  return entries;
}

function checkRole(role: string): void {
  if (Object.values<string>(CopyRole).includes(role)) return;
  throw new InvalidInput(
    `${quote(role)} means nothing; use "${CopyRole.source}" on a source or "${CopyRole.placeholder}" on a placeholder`,
  );
}

function parseName(text: string): string {
  const name = text.trim();
  if (name === LEGACY_SEALING_KEY) {
    throw new InvalidInput(`${quote(name)} would be taken for a sealing key; choose another name`);
  }
  if (isObjectName(name)) return name;
  throw new InvalidInput(
    `${quote(name)} is no valid name; use lower-case letters, digits, "-" and "."`,
  );
}

function parseKeys(text: string, pattern: RegExp): string[] {
  const keys = splitList(text);
  const bad = keys.find(key => !pattern.test(key));
  if (bad === undefined) return keys;
  throw new InvalidInput(
    `entry ${quote(bad)} is no valid key; list exact keys, with commas between them`,
  );
}
