import { equals } from "ramda";
import type { Cache } from "../cluster/cache";
import type { Client } from "../cluster/client";
import type { Kind } from "../model/kinds";
import { Label, PRODUCT } from "../model/names";
import {
  AdmissionPolicies,
  type AdmissionPolicy,
  type AdmissionPolicyBinding,
  AdmissionPolicyBindings,
  bindingObject,
  type NativePolicy,
  policyObject,
} from "../model/native-policy";
import { type KubeObject, labelOf, type OwnerReference } from "../model/objects";
import type { Engine } from "./engine";

type Specified = KubeObject & { spec: object };

/** Keeps ValidatingAdmissionPolicies and their bindings as described, and says which hold. */
export class NativePolicies {
  readonly #listeners: (() => void)[] = [];

  static async follow(engine: Engine, names: string[]): Promise<NativePolicies> {
    const keep = <T extends KubeObject>(object: T): T | undefined =>
      names.includes(object.metadata.name) ? object : undefined;
    const [policies, bindings] = await Promise.all([
      engine.follow(AdmissionPolicies, { keep }),
      engine.follow(AdmissionPolicyBindings, { keep }),
    ]);
    return new NativePolicies(engine.client, policies, bindings);
  }

  private constructor(
    private readonly client: Client,
    private readonly policies: Cache<AdmissionPolicy>,
    private readonly bindings: Cache<AdmissionPolicyBinding>,
  ) {}

  /** Calls the listener for each change, our own included: a binding that we make puts a check in force. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
    this.policies.onChange(listener);
    this.bindings.onChange(listener);
  }

  actionOf(name: string): NativePolicy["action"] {
    return this.bindings.get({ name })?.spec.validationActions[0] ?? "None";
  }

  /** Why the policy is not in force as described, or undefined if it is. */
  obstacle(native: NativePolicy): string | undefined {
    const bound = equals(this.bindings.get(native)?.spec, bindingObject(native)?.spec);
    return (
      this.#policyObstacle(native) ?? (bound ? undefined : "its binding is not as it should be")
    );
  }

  /** Takes the next step: the policy first, and its binding once the type check is clean. */
  async advance(native: NativePolicy, owner: OwnerReference): Promise<void> {
    const binding = bindingObject(native);
    const bound = this.bindings.get(native);
    // A rollback waits for nothing.
    if (bound && !binding) await this.client.delete(AdmissionPolicyBindings, bound);
    if (bound && binding && native.action === "Warn")
      await this.#put(this.bindings, binding, owner);
    await this.#put(this.policies, policyObject(native), owner);
    if (binding && !this.#policyObstacle(native)) await this.#put(this.bindings, binding, owner);
  }

  #policyObstacle(native: NativePolicy): string | undefined {
    const live = this.policies.get(native);
    if (!live) return "it is not installed yet";
    if (!equals(live.spec, policyObject(native).spec)) {
      return isOurs(live)
        ? "it is not up to date yet"
        : "it differs from this version's; apply the bundle again, or delete it";
    }
    if (live.status?.observedGeneration !== live.metadata.generation) {
      return "kube-controller-manager has not type-checked it yet";
    }
    const [warning] = live.status?.typeChecking?.expressionWarnings ?? [];
    return warning && `its type check fails at ${warning.fieldRef}: ${warning.warning}`;
  }

  async #put<T extends Specified>(
    cache: Cache<T>,
    wanted: T,
    owner: OwnerReference,
  ): Promise<void> {
    const kind: Kind<T> = cache.kind;
    const live = cache.get(wanted.metadata);
    const ownerReferences = [owner];
    const metadata = {
      ...wanted.metadata,
      labels: { [Label.managedBy]: PRODUCT },
      ownerReferences,
    };
    const wrote = (object: T): void => {
      cache.wrote(object);
      this.#listeners.forEach(listener => listener());
    };
    if (!live) return wrote(await this.client.apply(kind, { ...wanted, metadata }));
    // What the bundle installed is the bundle's: an outgoing watcher must not undo an upgrade.
    if (!isOurs(live)) return;
    if (equals([live.spec, live.metadata.ownerReferences], [wanted.spec, ownerReferences])) return;
    // Replaced, not applied: an apply would leave in place a field that someone else added.
    const replacement = { ...wanted, metadata: { ...live.metadata, ownerReferences } };
    wrote(await this.client.replace(kind, replacement));
  }
}

const isOurs = (object: KubeObject): boolean => labelOf(object, Label.managedBy) === PRODUCT;
