import {
  Composer,
  CST,
  type Document,
  type ErrorCode,
  isNode,
  Lexer,
  LineCounter,
  Parser,
} from "yaml";
import { Limit } from "../capabilities/model/limits";
import type { KubeObject } from "../capabilities/model/objects";
import { InvalidInput } from "../capabilities/model/text";
import type { TextFile } from "./files";

export type Path = (string | number)[];

/** One document of a YAML or JSON file. */
export interface ParsedDocument {
  file: TextFile;
  /** The syntax tree. Its ranges are offsets in `file.text`. */
  tree: Document.Parsed;
  value: unknown;
  /** The line of the value at the path, or of the nearest thing that holds it. */
  lineOf(path: Path): number;
}

/** A Kubernetes object in a file. Only its `kind` is known to be there; check the rest. */
export interface Manifest {
  document: ParsedDocument;
  /** Where it is in the document: empty, unless it is an item of a List. */
  path: Path;
  line: number;
  object: KubeObject & { kind: string };
}

/** The parser's own messages can quote the file, which may be a Secret. */
const COMPLAINTS: Partial<Record<ErrorCode, string>> = {
  BAD_INDENT: "the indentation is uneven; line it up",
  BLOCK_AS_IMPLICIT_KEY: 'a value holds ": " or is badly indented; quote it or line it up',
  DUPLICATE_KEY: "a key appears twice; remove one",
  MISSING_CHAR: "a quote, bracket, colon or space is missing; add it",
  TAB_AS_INDENT: "a tab is used to indent; use spaces",
};

/** The documents that are not empty, one at a time. An error gives a line, and never its text. */
export function* parseDocuments(file: TextFile): Generator<ParsedDocument> {
  const lines = new LineCounter();
  const fault = (offset: number, what: string): InvalidInput =>
    new InvalidInput(`${file.path}:${lines.linePos(offset).line}: ${what}`);

  for (const tree of new Composer({ merge: true }).compose(
    boundedTokens(file.text, lines, fault),
  )) {
    const [error] = tree.errors;
    if (error)
      throw fault(
        error.pos[0],
        COMPLAINTS[error.code] ?? `this is not valid YAML (${error.code}); fix it`,
      );
    let value: unknown;
    try {
      value = tree.toJS();
      // Throws on an alias that holds itself.
      JSON.stringify(value);
    } catch {
      throw fault(tree.range[0], "an alias here has no anchor, or expands too far; write it out");
    }
    const lineOf = (path: Path): number => {
      const node = tree.getIn(path, true);
      if (isNode(node) && node.range) return lines.linePos(node.range[0]).line;
      return path.length > 0 ? lineOf(path.slice(0, -1)) : lines.linePos(tree.range[0]).line;
    };
    if (value !== null && value !== undefined) yield { file, tree, value, lineOf };
  }
}

/** Stops at a limit while reading, before a hostile document has used up the stack or the heap. */
function* boundedTokens(
  text: string,
  lines: LineCounter,
  fault: (offset: number, what: string) => InvalidInput,
): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  let tokens = 0;
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === "document") tokens = 0;
      yield token;
    }
    if (parser.stack.length > Limit.fileNesting) {
      throw fault(
        parser.offset,
        `this is nested past the limit of ${Limit.fileNesting} levels; flatten it`,
      );
    }
    if (++tokens > Limit.documentTokens) {
      throw fault(
        parser.offset,
        `this document is past the limit of ${Limit.documentTokens} tokens; split it`,
      );
    }
  }
  yield* parser.end();
}

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** The file's Kubernetes objects, with Lists opened. Documents without a `kind` are passed over. */
export function* parseManifests(file: TextFile): Generator<Manifest> {
  for (const document of parseDocuments(file)) yield* manifestsAt(document, [], document.value);
}

function* manifestsAt(document: ParsedDocument, path: Path, value: unknown): Generator<Manifest> {
  if (!isRecord(value) || typeof value.kind !== "string") return;
  if (!value.kind.endsWith("List") || !Array.isArray(value.items)) {
    yield {
      document,
      path,
      line: document.lineOf(path),
      object: value as unknown as Manifest["object"],
    };
    return;
  }
  // The items of a typed list, such as a SecretList, need not repeat their kind.
  const implied = { apiVersion: value.apiVersion, kind: value.kind.slice(0, -4) || undefined };
  for (const [index, item] of value.items.entries()) {
    yield* manifestsAt(
      document,
      [...path, "items", index],
      isRecord(item) && { ...implied, ...item },
    );
  }
}
