import { createDecipheriv, type KeyObject, privateDecrypt } from "node:crypto";

/** One value of a SealedSecret, in its parts. */
export interface SealedValue {
  /** Under RSA-OAEP, and so as long as the sealing key's modulus. */
  sessionKey: Buffer;
  /** Under AES-256-GCM. */
  body: Buffer;
  tag: Buffer;
}

const LENGTH_BYTES = 2;
const TAG_BYTES = 16;
const ZERO_NONCE = Buffer.alloc(12);

/** Undefined if the text is no sealed value. */
export function parseSealedValue(text: unknown): SealedValue | undefined {
  if (typeof text !== "string") return undefined;
  // The controller skips line breaks and nothing else. Node's decoder would skip anything.
  const base64 = text.replace(/[\r\n]/g, "");
  if (base64.length % 4 !== 0 || /[^A-Za-z0-9+/]/.test(base64.replace(/==?$/, ""))) {
    return undefined;
  }
  const bytes = Buffer.from(base64, "base64");
  if (bytes.length < LENGTH_BYTES) return undefined;
  const bodyStart = LENGTH_BYTES + bytes.readUInt16BE();
  if (bodyStart === LENGTH_BYTES || bytes.length < bodyStart + TAG_BYTES) return undefined;
  return {
    sessionKey: bytes.subarray(LENGTH_BYTES, bodyStart),
    body: bytes.subarray(bodyStart, -TAG_BYTES),
    tag: bytes.subarray(-TAG_BYTES),
  };
}

/** One RSA operation. What it decrypts is wiped, and never returned. */
export function tryKey(
  value: SealedValue,
  label: string,
  key: KeyObject,
): "opens" | "wrong key" | "damaged" {
  let sessionKey: Buffer;
  try {
    const oaep = { key, oaepHash: "sha256", oaepLabel: Buffer.from(label) };
    sessionKey = privateDecrypt(oaep, value.sessionKey);
  } catch {
    return "wrong key";
  }
  try {
    const decipher = createDecipheriv("aes-256-gcm", sessionKey, ZERO_NONCE).setAuthTag(value.tag);
    decipher.update(value.body).fill(0);
    decipher.final();
    return "opens";
  } catch {
    return "damaged";
  } finally {
    sessionKey.fill(0);
  }
}
