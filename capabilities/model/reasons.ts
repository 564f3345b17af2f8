/** Stable reasons, as they appear in verdicts, events, conditions and metrics. */
export const Reason = {
  Allowed: "Allowed",
  InternalError: "InternalError",
  LimitExceeded: "LimitExceeded",
  InvalidManifest: "InvalidManifest",

  InForce: "InForce",
  Installing: "Installing",
  PolicyMissing: "PolicyMissing",

  ValuesInAnnotation: "ValuesInAnnotation",
  AnnotationLeftOver: "AnnotationLeftOver",
  AnnotationMayHoldValues: "AnnotationMayHoldValues",

  Confined: "Confined",
  Unconfined: "Unconfined",
  WildcardReachesSecrets: "WildcardReachesSecrets",
  WritesReturnValues: "WritesReturnValues",
  ProtectedNamespace: "ProtectedNamespace",
  Granted: "Granted",
  GrantFailed: "GrantFailed",

  Copied: "Copied",
  TargetsSkipped: "TargetsSkipped",
  InvalidSettings: "InvalidSettings",
  NeverCopied: "NeverCopied",
  NoConsent: "NoConsent",
  Excluded: "Excluded",
  InvalidConsent: "InvalidConsent",
  NamespaceMissing: "NamespaceMissing",
  Terminating: "Terminating",
  Conflict: "Conflict",
  Refused: "Refused",
  SourceUnavailable: "SourceUnavailable",
  PlaceholderUnfit: "PlaceholderUnfit",
  Pending: "Pending",

  Available: "Available",
  Rotated: "Rotated",
  Regenerated: "Regenerated",
  NotAdopted: "NotAdopted",
  Immutable: "Immutable",
  OperatorMissing: "OperatorMissing",
  AwaitingOperator: "AwaitingOperator",
  Mounted: "Mounted",
  NotMounted: "NotMounted",

  Restarted: "Restarted",

  SealingKeyExposed: "SealingKeyExposed",
  SealingKeyNotSpare: "SealingKeyNotSpare",
} as const;

export type Reason = (typeof Reason)[keyof typeof Reason];
