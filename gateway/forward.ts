/** Passes a request on as it came, with the caller's own credentials. It never sees the gateway's. */
import type { ClientRequest, IncomingMessage, ServerResponse } from "node:http";
import type { Duplex } from "node:stream";
import type { Status } from "../runtime/kube/errors";
import { API_HOST, dial, open, replyTo } from "./api-server";
import { hasBody } from "./classify";
import { requests } from "./telemetry";

/** Headers about one connection. Those that give a body's length stay, or the body would read as a request. */
const OF_REQUEST_HOP = /^(connection|keep-alive|upgrade|te|expect|host|proxy-.*|x-forwarded-for)$/i;
const OF_REPLY_HOP = /^(connection|keep-alive|transfer-encoding)$/i;

/** Names and values take turns in `raw`. */
const without = (names: RegExp, raw: string[]): string[] =>
  raw.filter((_, index) => !names.test(raw[index - (index % 2)]!));

const headersOf = ({ rawHeaders, socket }: IncomingMessage): string[] => [
  ...["Host", API_HOST, "X-Forwarded-For", socket.remoteAddress ?? ""],
  ...without(OF_REQUEST_HOP, rawHeaders),
];

/** The reply to a request that ends when the caller goes. */
export function replyFor(response: ServerResponse, sent: ClientRequest): Promise<IncomingMessage> {
  if (response.destroyed) sent.destroy();
  else response.once("close", () => sent.destroy());
  return replyTo(sent);
}

export function sendAsCaller(
  request: IncomingMessage,
  response: ServerResponse,
): Promise<IncomingMessage> {
  const sent = open("passed", {
    method: request.method,
    path: request.url,
    headers: headersOf(request),
  });
  return replyFor(response, hasBody(request) ? request.pipe(sent) : sent.end());
}

/** Streams a reply as it came, with its status and headers. */
export function relay(reply: IncomingMessage, response: ServerResponse): void {
  response.writeHead(reply.statusCode!, without(OF_REPLY_HOP, reply.rawHeaders));
  if (reply.complete) return void response.end(reply.read());
  // A stream may stay silent for long, and its client waits for the headers.
  if (reply.headers["content-length"] === undefined) response.flushHeaders();
  pump(reply, response, chunk => response.write(chunk));
  reply.on("end", () => response.end());
}

/**
 * Gives the reply to `write`, no faster than the caller reads. A reply that breaks off is broken off
 * for the caller too.
 */
export function pump(
  reply: IncomingMessage,
  response: ServerResponse,
  write: (chunk: Buffer) => unknown,
): void {
  const send = (): void => {
    try {
      const chunk = response.writableNeedDrain ? null : (reply.read() as Buffer | null);
      if (chunk && !response.writableEnded) write(chunk);
    } catch {
      reply.destroy();
      response.destroy();
    }
  };
  reply.on("error", () => response.writableEnded || response.destroy());
  // The API server sends a list in pieces of 2 KiB. One write for all that have come costs far less.
  reply.on("readable", () => setImmediate(send));
  response.on("drain", send);
}

export function forward(reply: IncomingMessage, response: ServerResponse): void {
  requests.inc({ outcome: "forwarded" });
  relay(reply, response);
}

/** Exec, attach and port-forward: the caller gets a connection of its own to the API server. */
export function tunnel(request: IncomingMessage, socket: Duplex, head: Buffer): void {
  requests.inc({ outcome: "forwarded" });
  const upgrade = ["Connection", "Upgrade", "Upgrade", request.headers.upgrade ?? ""];
  const lines = [...headersOf(request), ...upgrade].map(
    (text, index) => text + (index % 2 ? "\r\n" : ": "),
  );
  const upstream = dial().setNoDelay();
  upstream.write(`${request.method} ${request.url} HTTP/1.1\r\n${lines.join("")}\r\n`, "latin1");
  upstream.write(head);
  socket.pipe(upstream).pipe(socket);
  upstream.on("error", () => socket.destroy());
  socket.on("error", () => upstream.destroy()).on("close", () => upstream.destroy());
}

export const statusOf = (
  code: number,
  reason: string,
  message: string,
): Required<Omit<Status, "details">> & Record<string, unknown> => ({
  kind: "Status",
  apiVersion: "v1",
  metadata: {},
  status: "Failure",
  message,
  reason,
  code,
});

/** Answers in the API server's own form, which every client can show. */
export function answer(response: ServerResponse, code: number, body: object): void {
  const retry = [429, 503].includes(code) && { "retry-after": "1" };
  response
    .writeHead(code, { "content-type": "application/json", ...retry })
    .end(JSON.stringify(body));
}
