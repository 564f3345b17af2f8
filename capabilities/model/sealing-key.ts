import { Label, LEGACY_SEALING_KEY } from "./names";
import { type KubeObject, labelOf } from "./objects";

/** Whether a Secret holds a private key of sealed-secrets. Its metadata is enough to tell. */
export const isSealingKey = (object: KubeObject): boolean =>
  labelOf(object, Label.sealingKey) !== undefined || object.metadata.name === LEGACY_SEALING_KEY;

/** The value of `Label.sealingKey` on the keys that the controller loads. */
export const ACTIVE_KEY = "active";
