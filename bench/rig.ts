import { randomBytes } from "node:crypto";
import { range } from "ramda";
import { carryOut, throwIfAny } from "../capabilities/cluster/bulk";
import { Cache } from "../capabilities/cluster/cache";
import { type Kind, Namespaces } from "../capabilities/model/kinds";
import { Annotation, CopyRole, Label } from "../capabilities/model/names";
import type { KubeObject, Namespace, Secret } from "../capabilities/model/objects";
import { ControlPlane } from "../scripts/sandbox/control-plane";
import { HostedModule } from "../scripts/sandbox/hosted-module";

export const ENFORCE = {
  annotationGuard: { mode: "Enforce" },
  readConfinement: { mode: "Enforce" },
} as const;

export const randomData = (kibibytes = 1): Record<string, string> => ({
  value: randomBytes(kibibytes * 1024).toString("base64"),
});

export const accepting = (name: string): Namespace => ({
  metadata: { name, annotations: { [Annotation.acceptFrom]: "*" } },
});

export const sourceTo = (toNamespaces: string, name: string, namespace = "default"): Secret => ({
  metadata: {
    namespace,
    name,
    labels: { [Label.copy]: CopyRole.source },
    annotations: { [Annotation.toNamespaces]: toNamespaces },
  },
  data: randomData(),
});

/** A control plane with the module, and namespaces `t-N` that accept copies. */
export class Rig {
  readonly plane = new ControlPlane();
  readonly module = new HostedModule(this.plane);
  readonly targets: string[];

  constructor(size: number) {
    this.targets = range(0, size).map(n => `t-${n}`);
  }

  async use<T>(measure: (rig: Rig) => Promise<T>): Promise<T> {
    try {
      await this.plane.start();
      throwIfAny(
        await carryOut(this.targets, name => this.plane.client.create(Namespaces, accepting(name))),
      );
      await this.module.deploy(ENFORCE);
      await this.settled();
      return await measure(this);
    } finally {
      await this.plane.stop();
    }
  }

  settled(): Promise<void> {
    return this.module.settled(this.module.watcher, 600_000);
  }
}

/** Times work by a watch of its own, so that the module and the floor are timed alike. */
export class Observer {
  readonly #cache: Cache<KubeObject>;
  #remaining = 0;
  #done = (): void => undefined;

  constructor(
    { client }: ControlPlane,
    kind: Kind,
    query: { fieldSelector?: string; labelSelector?: string },
  ) {
    const keep = (object: KubeObject): KubeObject => object;
    this.#cache = new Cache(client, kind, { ...query, metadataOnly: true, keep });
    this.#cache.onChange(now => now && --this.#remaining === 0 && this.#done());
  }

  async start(): Promise<this> {
    await this.#cache.start(console.error);
    return this;
  }

  /** Resolves when this many more writes have been seen. */
  sees(writes: number): Promise<void> {
    this.#remaining = writes;
    return new Promise(done => (this.#done = done));
  }

  stop(): void {
    this.#cache.stop();
  }
}
