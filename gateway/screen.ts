/**
 * Takes the Secrets of protected namespaces out of a reply as it streams. The API server does that
 * for the namespaces in the field selector. This is for one that matches a glob and was not known
 * when the request was made. It holds back only the start of each record, up to its namespace.
 */
import { fieldAt, MAGIC, tagOf, textAt } from "./protobuf";

/** How one kind of reply falls into records, each of which is one Secret or holds none. */
interface Format {
  /** Where the current record ends in the chunk, or -1 if it goes on. It sees each byte once. */
  endIn(chunk: Buffer, at: number): number;
  /** From the record's start: its namespace, "" if it has none, or undefined if more must come. */
  namespaceIn(start: Buffer, isWhole: boolean): string | undefined;
  /** What to send for a piece of a record. By default a shown piece is sent and a hidden one is not. */
  render?(piece: Buffer, isShown: boolean, isFirst: boolean): Buffer;
}

const NOTHING = Buffer.alloc(0);
const [QUOTE, BACKSLASH, COMMA, BRACKET, BRACKET_END, BRACE, BRACE_END] = Buffer.from('"\\,[]{}');
const NAMESPACE_KEY = Buffer.from('"namespace":');

/** The API server writes `metadata.namespace` before any key that a user chooses. */
function jsonNamespace(start: Buffer, isWhole: boolean): string | undefined {
  const key = start.indexOf(NAMESPACE_KEY);
  if (key < 0) return isWhole ? "" : undefined;
  const from = start.indexOf(QUOTE!, key + NAMESPACE_KEY.length) + 1;
  const to = from > 0 ? start.indexOf(QUOTE!, from) : -1;
  return to < 0 ? undefined : start.toString("utf8", from, to);
}

const jsonWatch = (): Format => ({
  endIn: (chunk, at) => chunk.indexOf("\n", at) + 1 || -1,
  namespaceIn: jsonNamespace,
});

/** Each element of a top-level array is a record, with the comma before it. So is what lies between. */
function jsonList(): Format {
  let [depth, isQuoted, isEscaped, isArrayEmpty] = [0, false, false, false];
  const endsRecord = (byte: number): boolean => {
    if (byte === BRACE || byte === BRACKET) return ++depth === 2 && byte === BRACKET;
    return (byte === BRACE_END || byte === BRACKET_END) && [2, 0].includes(--depth);
  };
  /** Most bytes are in strings, so this jumps to the next quote, or to the chunk's end. */
  const skipString = (chunk: Buffer, at: number): number => {
    const from = isEscaped ? at + 1 : at;
    const quote = chunk.indexOf(QUOTE!, from);
    const to = quote < 0 ? chunk.length : quote;
    let plain = to;
    while (plain > from && chunk[plain - 1] === BACKSLASH) plain--;
    const escapes = (to - plain) % 2 === 1;
    isQuoted = quote < 0 || escapes;
    isEscaped = quote < 0 && escapes;
    return to;
  };
  return {
    endIn(chunk, at) {
      for (; at < chunk.length; at++) {
        if (isQuoted) at = skipString(chunk, at);
        else if (chunk[at] === QUOTE) isQuoted = true;
        else if (endsRecord(chunk[at]!)) return at + 1;
      }
      return -1;
    },
    namespaceIn: jsonNamespace,
    render(piece, isShown, isFirst) {
      if (!isShown) return NOTHING;
      const hasStrayComma = isFirst && isArrayEmpty && piece[0] === COMMA;
      isArrayEmpty = piece.at(-1) === BRACKET;
      return hasStrayComma ? piece.subarray(1) : piece;
    },
  };
}

/** For records that open with their size. `sizeAfter` gets the opening, a byte more each time. */
function bySize(sizeAfter: (opening: number[]) => number | undefined): Format["endIn"] {
  let opening: number[] = [];
  let left: number | undefined;
  return (chunk, at) => {
    for (; left === undefined && at < chunk.length; left = sizeAfter(opening))
      opening.push(chunk[at++]!);
    if (left === undefined) return -1;
    const end = at + left;
    [opening, left] = end > chunk.length ? [opening, end - chunk.length] : [[], undefined];
    return end > chunk.length ? -1 : end;
  };
}

const protobufWatch = (): Format => ({
  endIn: bySize(opening =>
    opening.length === 4 ? Buffer.from(opening).readUInt32BE() : undefined,
  ),
  // The event's object, its bytes, the magic, the envelope's content, its metadata, its namespace.
  namespaceIn: start => textAt(start, 4, [2, 1, 0, 2, 1, 3]),
});

/** Each field is a record. The first field 2 is the envelope's content, and those within it are items. */
function protobufList(): Format {
  let seen = 0;
  return {
    endIn: bySize(opening => {
      if (opening[0] === MAGIC[0]) return MAGIC.length - 1;
      if (opening[0] === tagOf(2) && opening.length === 1) seen++;
      const found = fieldAt(opening, 0);
      return found && (opening[0] === tagOf(2) && seen === 1 ? 0 : found.end - found.start);
    }),
    namespaceIn: start => (start[0] === tagOf(2) && seen > 1 ? textAt(start, 0, [2, 1, 3]) : ""),
    // The list's size has been sent, so a hidden item becomes zeros in a field that clients skip.
    render(piece, isShown, isFirst) {
      if (isShown) return piece;
      const blank = Buffer.alloc(piece.length);
      if (isFirst) blank.set([tagOf(15), ...piece.subarray(1, fieldAt(piece, 0)!.start)]);
      return blank;
    },
  };
}

export const isProtobuf = (contentType = ""): boolean =>
  contentType.startsWith("application/vnd.kubernetes.protobuf");

export class Screen {
  readonly #format: Format;
  #start: Buffer = NOTHING;
  /** Undefined until the current record's namespace is known. */
  #isShown?: boolean;

  constructor(
    verb: string,
    contentType: string | undefined,
    private readonly isProtected: (namespace: string) => boolean,
  ) {
    const [json, protobuf] =
      verb === "watch" ? [jsonWatch, protobufWatch] : [jsonList, protobufList];
    if (isProtobuf(contentType)) this.#format = protobuf();
    else if (contentType?.startsWith("application/json")) this.#format = json();
    else throw new TypeError("the reply is neither JSON nor protobuf");
  }

  /** Whether a part of a record has been sent, so that nothing else can be until its end. */
  get isMidRecord(): boolean {
    return this.#isShown === true;
  }

  /** What to send for the next chunk of the reply. With `isLast` it starts no new record. */
  pass(chunk: Buffer, isLast = false): Buffer {
    const pieces: Buffer[] = [];
    for (let at = 0; at < chunk.length && (this.isMidRecord || !isLast); ) {
      const end = this.#format.endIn(chunk, at);
      pieces.push(this.#take(chunk.subarray(at, end < 0 ? undefined : end), end >= 0));
      at = end < 0 ? chunk.length : end;
    }
    return pieces.length === 1 ? pieces[0]! : Buffer.concat(pieces);
  }

  #take(piece: Buffer, endsRecord: boolean): Buffer {
    const isFirst = this.#isShown === undefined;
    if (isFirst) {
      if (this.#start.length > 0) piece = Buffer.concat([this.#start, piece]);
      const namespace = this.#format.namespaceIn(piece, endsRecord);
      this.#start = namespace === undefined ? piece : NOTHING;
      if (namespace === undefined && endsRecord) throw new TypeError("a record cannot be read");
      if (namespace === undefined) return NOTHING;
      this.#isShown = namespace === "" || !this.isProtected(namespace);
    }
    const isShown = this.#isShown!;
    if (endsRecord) this.#isShown = undefined;
    return this.#format.render?.(piece, isShown, isFirst) ?? (isShown ? piece : NOTHING);
  }
}
