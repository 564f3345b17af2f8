import type { KubeObject } from "./objects";
import { Reason } from "./reasons";
import type { Mode } from "./secret-policy";

/** A request to change an object. For a DELETE, `object` is the one that would go. */
export interface Write<T extends KubeObject> {
  operation: "CREATE" | "UPDATE" | "DELETE";
  object: T;
  oldObject?: T;
  user?: string;
}

export interface Verdict {
  allowed: boolean;
  reason: string;
  /** For a refusal: the cause and the remedy. */
  message?: string;
  warnings: string[];
}

export const creating = <T extends KubeObject>(object: T): Write<T> => ({
  operation: "CREATE",
  object,
});

export const allow = (): Verdict => ({ allowed: true, reason: Reason.Allowed, warnings: [] });

export const warn = (reason: string, ...warnings: string[]): Verdict =>
  warnings.length === 0 ? allow() : { allowed: true, reason, warnings };

export const refuse = (reason: string, message: string): Verdict => ({
  allowed: false,
  reason,
  message,
  warnings: [],
});

/** What a mode makes of the verdict that `Enforce` would give. */
export function underMode(mode: Mode, verdict: Verdict): Verdict {
  if (mode === "Off") return allow();
  if (mode === "Enforce" || verdict.allowed) return verdict;
  return warn(verdict.reason, `${verdict.message} Enforce will refuse this.`, ...verdict.warnings);
}
