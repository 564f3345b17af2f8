import { Annotation, CopyRole } from "../model/names";
import { isBeingDeleted, keyOf, type KubeObject, type Namespace, type Ref } from "../model/objects";
import { Reason } from "../model/reasons";
import type { SecretCopy } from "../model/secret-copy";
import type { Policy } from "../model/secret-policy";
import { roleOf } from "../model/secret-sorts";
import { objection } from "./consent";
import { type Copyable, type Held } from "./copyable";
import { type Hindrance, type Offer, offersOf, type Problem } from "./offers";
import { copyStep, emptyStep, fillStep, type Step } from "./shape";

type Place = Required<Ref>;

/** All that decides one source's copies. */
export interface CopyState {
  at: Place;
  /** Undefined if there is no such object, or nothing asks to copy it. */
  source?: Copyable;
  /** The SecretCopies that name it. */
  resources: SecretCopy[];
  policy: Policy;
  namespaces: Namespace[];
  /** The copies and placeholders whose `copy-from` names it. */
  claimants: Held[];
  /** The object that is known to be at a place, if any. */
  occupant(place: Place): KubeObject | undefined;
}

/** A place that should hold the source's value. With neither `step` nor `skip`, it does. */
export interface Target {
  place: Place;
  /** The SecretCopy that asks for it, if one does. */
  origin?: string;
  placeholder?: Held;
  step?: Step;
  skip?: Hindrance;
}

export interface CopyPlan {
  offers: Offer[];
  problems: Problem[];
  targets: Target[];
  /** Placeholders that are not admitted. Only they are told: the source's owner never asked. */
  strangers: Target[];
  /** Copies to delete and placeholders to empty. */
  removals: Step[];
}

/** While one of these stands, the destination's wish is unknown or moot, so its copy is left alone. */
const HOLDING: string[] = [Reason.InvalidConsent, Reason.Terminating];

const skip = (reason: string, message: string): { skip: Hindrance } => ({
  skip: { reason, message },
});
const GOING = skip(Reason.Terminating, "it is being deleted; a copy is made if it comes back");

export function planCopies(state: CopyState): CopyPlan {
  const { offers, problems } = offersOf(state.source, state.resources, state.policy);
  const claimants = new Map(state.claimants.map(claimant => [keyOf(claimant.metadata), claimant]));
  const namespaces = new Map(
    state.namespaces.map(namespace => [namespace.metadata.name, namespace]),
  );
  const own = offers.find(offer => offer.origin === undefined);

  const targets: Target[] = [];
  const strangers: Target[] = [];
  /** Places that keep what they hold, with the target that decides it. */
  const taken = new Map<string, Target>();
  for (const placeholder of state.claimants.filter(isPlaceholder)) {
    const namespace = namespaces.get(placeholder.metadata.namespace!);
    if (!namespace) continue;
    const admitted = own?.terms.pull.has(namespace) ? own : undefined;
    const target = pull(placeholder, namespace, admitted, state);
    (admitted ? targets : strangers).push(target);
    if (keeps(target)) taken.set(keyOf(target.place), target);
  }
  for (const offer of offers) targets.push(...pushAll(offer, state, namespaces, claimants, taken));

  // A slip in the settings must not cost anyone a copy.
  const isInDoubt = problems.some(problem => problem.reason === Reason.InvalidSettings);
  const removals = (isInDoubt ? [] : state.claimants)
    .filter(claimant => !taken.has(keyOf(claimant.metadata)) && !isBeingDeleted(claimant))
    .filter(claimant => namespaces.has(claimant.metadata.namespace!))
    .flatMap<Step>(existing =>
      isPlaceholder(existing) ? (emptyStep(existing) ?? []) : { action: "delete", existing },
    );
  return { offers, problems, targets, strangers, removals };
}

const isPlaceholder = (object: KubeObject): boolean => roleOf(object) === CopyRole.placeholder;
const keeps = ({ skip }: Target): boolean => !skip || HOLDING.includes(skip.reason);

function pull(
  placeholder: Held,
  namespace: Namespace,
  offer: Offer | undefined,
  { at, policy }: CopyState,
): Target {
  const target = {
    place: { namespace: namespace.metadata.name, name: placeholder.metadata.name },
    placeholder,
  };
  if (isBeingDeleted(namespace) || isBeingDeleted(placeholder)) return { ...target, ...GOING };
  const refusal = objection(namespace, at.namespace, "placeholder", policy);
  // An unreadable `accept-from` holds a value in place only while the source still admits it.
  if (refusal && (offer || refusal.reason === Reason.Excluded)) return { ...target, skip: refusal };
  if (!offer) {
    // One text for a missing source and a refusal, so that names cannot be probed.
    const message =
      `${keyOf(at)} does not exist, or does not let this namespace pull it; its owner must label ` +
      `it and list ${target.place.namespace} in ${Annotation.allowNamespaces}`;
    return { ...target, ...skip(Reason.SourceUnavailable, message) };
  }
  if (placeholder.type !== offer.content.type) {
    const message = `the placeholder must have the source's type, ${offer.content.type}; delete it and create it with that type`;
    return { ...target, ...skip(Reason.PlaceholderUnfit, message) };
  }
  if (placeholder.immutable && placeholder.digest !== offer.digest) {
    return {
      ...target,
      ...skip(
        Reason.PlaceholderUnfit,
        "the placeholder is immutable; delete it and create it mutable",
      ),
    };
  }
  return { ...target, step: fillStep(placeholder, offer) };
}

function pushAll(
  offer: Offer,
  state: CopyState,
  namespaces: Map<string, Namespace>,
  claimants: Map<string, Held>,
  taken: Map<string, Target>,
): Target[] {
  const { origin, name, terms } = offer;
  const targets: Target[] = terms.push.named
    .filter(namespace => !namespaces.has(namespace))
    .map(namespace => ({
      place: { namespace, name },
      origin,
      ...skip(
        Reason.NamespaceMissing,
        "there is no such namespace; create it, or correct the name",
      ),
    }));
  for (const namespace of state.namespaces) {
    const place = { namespace: namespace.metadata.name, name };
    const key = keyOf(place);
    if (!terms.push.has(namespace) || key === keyOf(state.at) || taken.get(key)?.placeholder)
      continue;
    if (taken.has(key)) {
      const message =
        "another rule copies this source to the same name; drop one, or choose another name";
      targets.push({ place, origin, ...skip(Reason.Conflict, message) });
      continue;
    }
    const target = { place, origin, ...push(offer, namespace, claimants.get(key), state) };
    targets.push(target);
    if (keeps(target)) taken.set(key, target);
  }
  return targets;
}

function push(
  offer: Offer,
  namespace: Namespace,
  claimant: Held | undefined,
  state: CopyState,
): Pick<Target, "step" | "skip"> {
  const place = { namespace: namespace.metadata.name, name: offer.name };
  const backing = offer.origin === undefined ? "none" : "secretCopy";
  const refusal = objection(namespace, state.at.namespace, backing, state.policy);
  if (refusal) return { skip: refusal };
  if (isBeingDeleted(namespace) || (claimant && isBeingDeleted(claimant))) return GOING;
  if (claimant ? isPlaceholder(claimant) : state.occupant(place))
    return { skip: conflictOver(offer.name) };
  return { step: copyStep(place, claimant, offer, state.at) };
}

export const conflictOver = (name: string): Hindrance => ({
  reason: Reason.Conflict,
  message: `${name} exists there and is not this source's copy; remove it, or choose another name`,
});
