import { Annotation, CopyRole, GROUP, Label, SOURCE_ANNOTATIONS } from "../model/names";
import {
  annotationOf,
  isBeingDeleted,
  keyOf,
  type KubeObject,
  type Namespace,
} from "../model/objects";
import { Reason } from "../model/reasons";
import type { SecretCopy } from "../model/secret-copy";
import type { Policy } from "../model/secret-policy";
import { roleOf } from "../model/secret-sorts";
import { InvalidInput, quote } from "../model/text";
import { allow, refuse, type Verdict, warn, type Write } from "../model/verdict";
import { acceptedBy } from "./consent";
import { claimedSource, type Copyable, isLabelledSource } from "./copyable";
import { isNeverKept, offersOf } from "./offers";
import { termsOfResource } from "./terms";

export const SETTINGS = [...SOURCE_ANNOTATIONS, Annotation.copyFrom];

export const BAD_POINTER = `${Annotation.copyFrom} must name the source, as NAMESPACE/NAME`;

/** Settings that got in earlier must not block a controller's update, or a finalizer's removal. */
const keepsSettings = ({ object, oldObject }: Write<KubeObject>): boolean =>
  oldObject !== undefined &&
  roleOf(object) === roleOf(oldObject) &&
  SETTINGS.every(key => annotationOf(object, key) === annotationOf(oldObject, key));

/** Refuses a Secret or ConfigMap whose copy label or annotations cannot work. It holds in every mode. */
export function judgeCopySettings(write: Write<Copyable>, policy: Policy): Verdict {
  const { object } = write;
  const title = `${object.kind} ${keyOf(object.metadata)}`;
  if (keepsSettings(write) || isBeingDeleted(object)) return allow();
  if (roleOf(object) === CopyRole.placeholder && !claimedSource(object)) {
    return refuse(Reason.InvalidSettings, `${title}: on a placeholder, ${BAD_POINTER}.`);
  }
  if (!isLabelledSource(object))
    return warn(Reason.InvalidSettings, ...unlabelledWarnings(object, title));

  const {
    offers: [offer],
    problems: [problem],
  } = offersOf(object, [], policy);
  if (problem) return refuse(problem.reason, `${title}: ${problem.message}`);
  const { keepLabels, keepAnnotations, push, pull } = offer!.terms;
  const known: string[] = Object.values(Annotation);
  const strays = Object.keys(object.metadata.annotations ?? {}).filter(
    key => key.startsWith(`${GROUP}/`) && !known.includes(key),
  );
  return warn(
    Reason.InvalidSettings,
    ...[...keepLabels, ...keepAnnotations]
      .filter(key => isNeverKept(key, policy))
      .map(key => `${title}: copies never keep ${quote(key)}. Take it off the list.`),
    ...(push.isEmpty && pull.isEmpty
      ? [
          `${title} names no namespace to copy to. Set ${Annotation.toNamespaces} or ${Annotation.allowNamespaces}.`,
          ...strays.map(key => `${title}: check the spelling of ${quote(key)}.`),
        ]
      : []),
  );
}

function unlabelledWarnings(object: KubeObject, title: string): string[] {
  const asks = SOURCE_ANNOTATIONS.some(key => annotationOf(object, key) !== undefined);
  if (!asks || roleOf(object) !== undefined) return [];
  return [
    `${title} has copy annotations, but is not copied without the label ${Label.copy}=${CopyRole.source}.`,
  ];
}

export function judgeConsent({ object, oldObject }: Write<Namespace>): Verdict {
  const accepted = acceptedBy(object);
  const isNew =
    annotationOf(object, Annotation.acceptFrom) !== annotationOf(oldObject, Annotation.acceptFrom);
  return isNew && accepted instanceof InvalidInput
    ? refuse(Reason.InvalidConsent, `Namespace ${object.metadata.name}: ${accepted.message}.`)
    : allow();
}

export function judgeSecretCopy({ object }: Write<SecretCopy>): Verdict {
  try {
    if (!isBeingDeleted(object)) termsOfResource(object.spec);
    return allow();
  } catch (error) {
    if (!(error instanceof InvalidInput)) throw error;
    return refuse(Reason.InvalidSettings, `SecretCopy ${object.metadata.name}: ${error.message}.`);
  }
}
