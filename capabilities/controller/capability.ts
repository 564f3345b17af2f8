import type { EventEmitter } from "node:events";
import { Capability } from "pepr";
import type * as z from "zod";
import type { Cache } from "../cluster/cache";
import type { Client } from "../cluster/client";
import type { Kind } from "../model/kinds";
import type { NativePolicy, Twin } from "../model/native-policy";
import type { ClusterRole, Crd, KubeObject, Namespace, Ref } from "../model/objects";
import type { Right } from "../model/rights";
import type { Write } from "../model/verdict";
import type { Engine } from "./engine";
import type { EventReporter } from "./events";
import type { Settings } from "./settings";

/** The writes for which a webhook is worth calling. It becomes part of `matchConditions`. */
export interface Interest {
  webhook: "Validate" | "Mutate";
  kinds: Kind[];
  operations: Write<KubeObject>["operation"][];
  /** CEL over `object`, `oldObject` and `request`. */
  when: string;
  /** Gives it a webhook of its own, which the API server skips at once for other objects. */
  objectSelector?: object;
}

/** What the watcher gives each capability. */
export interface Watcher {
  client: Client;
  engine: Engine;
  settings: Settings;
  events: EventReporter;
  /** Each namespace's metadata. */
  namespaces: Cache<Namespace>;
  nativePolicies: {
    /** Whether this capability's checks on authors hold. Until then it must write no value. */
    authorChecksInForce(): boolean;
    onChange(listener: () => void): void;
    /** Has the twins described again, for one that depends on more than the SecretPolicy. */
    refresh(): void;
  };
  /** Capabilities that write Secrets announce here each one that may have a new value. */
  writtenSecrets: EventEmitter<{ change: [Ref] }>;
}

/** All that a capability brings besides its Pepr bindings. The bundle is built from this. */
export interface Parts {
  crds?: Crd[];
  /** ClusterRoles that the bundle ships for users to bind. */
  roles?: ClusterRole[];
  /** Stricter schemas for fields of the SecretPolicy's spec. */
  policySchema?: z.ZodRawShape;
  rights?: Right[];
  /** Native policies that hold in every mode. */
  authorChecks?: NativePolicy[];
  twins?: Twin[];
  /** Every Validate and Mutate binding needs one, or the bundle's webhook never calls it. */
  interests?: Interest[];
  /** Starts the reconciler. The capabilities start one after another, in the module's order. */
  watch?(watcher: Watcher): Promise<void>;
}

export class WardenCapability extends Capability {
  readonly parts: Parts;

  constructor({ name, description, ...parts }: Parts & { name: string; description: string }) {
    super({ name, description });
    this.parts = parts;
  }
}
