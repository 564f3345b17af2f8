/** Keeps a watch of Secrets open only while the caller's access is what it was at the start. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { type Access, accessOf } from "./access";
import type { Credentials } from "./api-server";
import type { Read } from "./classify";
import { pump, statusOf } from "./forward";
import { errorFrame } from "./protobuf";
import { recent } from "./recent";
import { isProtobuf, type Screen } from "./screen";
import { openWatches, revokedWatches } from "./telemetry";

/** Together these four keep the end of a watch within 30 s of the change that calls for it. */
const REVIEW_EVERY_MS = 10_000;
const REVIEW_SHARED_MS = 5000;
const REVIEW_WAIT_MS = 8000;
/** For a caller that does not read, and so cannot be told. */
const LAST_WORDS_MS = 5000;

/** On a 410, a client forgets what it holds and lists again. */
const EXPIRED = statusOf(
  410,
  "Expired",
  "Your access to Secrets or the protected namespaces changed. List again.",
);

const reviews = recent<Access>(REVIEW_SHARED_MS);
const open = new Set<() => void>();

/** Ends each watch after its current event, so that its client resumes at another replica. */
export const endWatches = (): void => open.forEach(end => end());

export interface Watch {
  credentials: Credentials;
  read: Read;
  access: Access;
  screen: Screen;
}

export function relayWatch(reply: IncomingMessage, response: ServerResponse, watch: Watch): void {
  const { credentials, read, access, screen } = watch;
  let lastWords: Buffer | string | undefined;
  let cutOff: NodeJS.Timeout | undefined;

  const endIfDue = (): void => {
    if (lastWords !== undefined && !screen.isMidRecord && !response.writableEnded)
      response.end(lastWords);
  };
  const end = (words: Buffer | string = ""): void => {
    lastWords ??= words;
    cutOff ??= setTimeout(() => response.destroy(), LAST_WORDS_MS);
    endIfDue();
  };
  const review = async (asked: Promise<Access>): Promise<void> => {
    const late = sleep(REVIEW_WAIT_MS, undefined, { ref: false });
    const now = await Promise.race([asked.catch(() => undefined), late]);
    if (lastWords !== undefined || isDeepStrictEqual(now, access)) return;
    // With no answer the watch only ends. Its client resumes, and is reviewed then.
    if (now === undefined) return end();
    revokedWatches.inc();
    const asJson = `${JSON.stringify({ type: "ERROR", object: EXPIRED })}\n`;
    end(isProtobuf(reply.headers["content-type"]) ? errorFrame(EXPIRED) : asJson);
  };

  const key = JSON.stringify([credentials, read.namespace, read.name]);
  const timer = setInterval(
    () => void review(reviews(key, () => accessOf(credentials, read))),
    REVIEW_EVERY_MS,
  );
  openWatches.set(open.add(end).size);
  response.once("close", () => {
    lastWords = "";
    clearInterval(timer);
    clearTimeout(cutOff);
    open.delete(end);
    openWatches.set(open.size);
  });

  response.flushHeaders();
  pump(reply, response, chunk => {
    response.write(screen.pass(chunk, lastWords !== undefined));
    endIfDue();
  });
  // A client that resumed after a change since the last review would never list again.
  reply.on("end", () => void review(accessOf(credentials, read)).then(() => end()));
}
