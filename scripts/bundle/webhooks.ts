import type { kind } from "kubernetes-fluent-client";
import type { Interest } from "../../capabilities/controller/capability";
import { literal } from "../../capabilities/model/cel";
import type { KubeObject, Plain } from "../../capabilities/model/objects";

export type WebhookConfiguration = Plain<kind.ValidatingWebhookConfiguration>;

export const isWebhookConfiguration = (object: KubeObject): object is WebhookConfiguration =>
  object.kind?.endsWith("WebhookConfiguration") ?? false;

/** Has the API server call the webhook only for writes that a capability has something to say about. */
export function withConditions(
  configuration: WebhookConfiguration,
  interests: Interest[],
): WebhookConfiguration {
  const type = configuration.kind?.startsWith("Mutating") ? "Mutate" : "Validate";
  const expression = interests
    .filter(interest => interest.webhook === type)
    .map(
      ({ kinds, operations, when }) =>
        `(request.kind.kind in ${literal(kinds.map(({ kind }) => kind))} && ` +
        `request.operation in ${literal(operations)} && (${when}))`,
    )
    .join(" ||\n");
  return {
    ...configuration,
    webhooks: configuration.webhooks?.map(webhook => ({
      ...webhook,
      matchConditions: [{ name: "of-interest", expression }],
    })),
  };
}
