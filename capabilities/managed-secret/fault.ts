import type { Standing } from "../model/conditions";
import type { Reason } from "../model/reasons";
import { quote } from "../model/text";

export const fault = (reason: Reason, message: string): Standing => ({
  ok: false,
  reason,
  message,
});

/** `what` goes on from the key's name, and ends with the remedy. */
export const keyFault = (reason: Reason, key: string, what: string): Standing =>
  fault(reason, `Key ${quote(key)} ${what}.`);
