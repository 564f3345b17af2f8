import { collectBy } from "ramda";
import type { Standing } from "../model/conditions";
import { Annotation } from "../model/names";
import { Reason } from "../model/reasons";
import { count, someOf } from "../model/text";
import type { Offer } from "./offers";
import type { CopyPlan, Target } from "./plan";

export interface Summary extends Standing {
  copies: number;
  skipped: number;
}

/** A glob or selector is expected to meet namespaces that want no copy. */
const EXPECTED: string[] = [
  Reason.NoConsent,
  Reason.ProtectedNamespace,
  Reason.Excluded,
  Reason.Terminating,
];

/** How the copies of one offer stand once the plan is carried out: one line, then one a cause. */
export function summarize(plan: CopyPlan, origin: string | undefined): Summary {
  const problem = plan.problems.find(candidate => candidate.origin === origin);
  const offer = plan.offers.find(candidate => candidate.origin === origin);
  if (!offer) {
    const { reason, message } = problem!;
    const held =
      reason === Reason.InvalidSettings ? " Until then, existing copies stay as they are." : "";
    return { ok: false, reason, message: message + held, copies: 0, skipped: 0 };
  }

  const targets = plan.targets.filter(target => target.origin === origin);
  const skipped = targets.filter(target => target.skip);
  const copies = targets.length - skipped.length;
  const named = new Set(offer.terms.push.named);
  const isExpected = ({ skip, place }: Target): boolean =>
    copies > 0 && EXPECTED.includes(skip!.reason) && !named.has(place.namespace);
  const faults = faultsOf(offer);
  const ok = faults.length === 0 && skipped.every(isExpected);
  const headline =
    count(copies, "copy", "copies") + (skipped.length > 0 ? `, ${skipped.length} skipped.` : ".");
  return {
    ok,
    reason: ok ? Reason.Copied : faults.length > 0 ? Reason.InvalidSettings : Reason.TargetsSkipped,
    message: [headline, ...faults, ...causesOf(skipped, isExpected)].join("\n"),
    copies,
    skipped: skipped.length,
  };
}

function faultsOf({ terms, absentKeys }: Offer): string[] {
  return [
    terms.push.isEmpty &&
      terms.pull.isEmpty &&
      `It names no namespace; add one to ${Annotation.toNamespaces} or ${Annotation.allowNamespaces}.`,
    absentKeys.length > 0 && `The source lacks the listed ${someOf(absentKeys)}; correct the keys.`,
  ].filter(fault => fault !== false);
}

/** The surprising causes first, in case the event is cut short. */
function causesOf(skipped: Target[], isExpected: (target: Target) => boolean): string[] {
  const rank = (target: Target): string =>
    `${Number(isExpected(target))} ${target.place.namespace}`;
  const ordered = skipped.toSorted((a, b) => (rank(a) < rank(b) ? -1 : 1));
  return collectBy(target => target.skip!.message, ordered).map(alike => {
    const { reason, message } = alike[0]!.skip!;
    return `${reason} in ${someOf(alike.map(target => target.place.namespace))}: ${message}.`;
  });
}

export function standingOfPlaceholder({ skip }: Target): Standing {
  return skip
    ? { ok: false, reason: skip.reason, message: `Not filled: ${skip.message}.` }
    : { ok: true, reason: Reason.Copied, message: "It holds the source's current value." };
}
