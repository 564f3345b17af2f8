/** The names that users and stored objects depend on. Changing one is a breaking change. */

export const PRODUCT = "secret-warden";
export const GROUP = "secretwarden.dev";
export const VERSION = "v1alpha1";

/** Pepr fixes the namespace, and names a module's objects `pepr-UUID`. */
export const MODULE_NAMESPACE = "pepr-system";
export const MODULE_NAME = `pepr-${PRODUCT}`;
/** Pepr's webhooks never see writes in these namespaces. */
export const UNHOOKED_NAMESPACES = ["kube-system", MODULE_NAMESPACE];

/** Not our resources' group: the usual `secretwarden.dev` `*` rule would hold the marker. */
export const MARKER_GROUP = `confined.${GROUP}`;
/** Roles and RoleBindings whose names start so are grants. */
export const GRANT_PREFIX = `${PRODUCT}-grant-`;
export const DEPLOYER_ROLE = `${PRODUCT}-deployer`;

export const Label = {
  copy: `${GROUP}/copy`,
  grant: `${GROUP}/grant`,
  managedSecret: `${GROUP}/managed-secret`,
  /** On what an install brings and an uninstall removes. */
  application: "app.kubernetes.io/name",
  managedBy: "app.kubernetes.io/managed-by",
  sealingKey: "sealedsecrets.bitnami.com/sealed-secrets-key",
} as const;

/** The values of `Label.copy`. */
export const CopyRole = {
  source: "true",
  placeholder: "pull",
  replica: "replica",
  none: "false",
} as const;

export const Annotation = {
  lastApplied: "kubectl.kubernetes.io/last-applied-configuration",

  secretReadVerbs: `${GROUP}/secret-read-verbs`,
  prepareGrants: `${GROUP}/prepare-grants`,

  toNamespaces: `${GROUP}/to-namespaces`,
  toSelector: `${GROUP}/to-selector`,
  toName: `${GROUP}/to-name`,
  keys: `${GROUP}/keys`,
  allowNamespaces: `${GROUP}/allow-namespaces`,
  allowSelector: `${GROUP}/allow-selector`,
  keepLabels: `${GROUP}/keep-labels`,
  keepAnnotations: `${GROUP}/keep-annotations`,
  report: `${GROUP}/report`,
  copyStatus: `${GROUP}/copy-status`,
  acceptFrom: `${GROUP}/accept-from`,
  copyFrom: `${GROUP}/copy-from`,
  filled: `${GROUP}/filled`,
  keptLabels: `${GROUP}/kept-labels`,
  keptAnnotations: `${GROUP}/kept-annotations`,

  managedState: `${GROUP}/managed-state`,
  mount: `${GROUP}/mount`,
  mountPath: `${GROUP}/mount-path`,

  restartOnChange: `${GROUP}/restart-on-change`,
  seenSecrets: `${GROUP}/seen-secrets`,
  restartedAt: `${GROUP}/restarted-at`,

  allowDelete: `${GROUP}/allow-delete`,
  clusterWideScope: "sealedsecrets.bitnami.com/cluster-wide",
  namespaceWideScope: "sealedsecrets.bitnami.com/namespace-wide",
} as const;

/** The annotations by which a source says where it goes, and what of it. */
export const SOURCE_ANNOTATIONS: string[] = [
  Annotation.toNamespaces,
  Annotation.toSelector,
  Annotation.toName,
  Annotation.keys,
  Annotation.allowNamespaces,
  Annotation.allowSelector,
  Annotation.keepLabels,
  Annotation.keepAnnotations,
  Annotation.report,
];

/** Annotations beside last-applied in which deployment tools keep an object's values. */
export const VALUE_ANNOTATIONS = [
  "kubernetes.io/change-cause",
  "kapp.k14s.io/original",
  "objectset.rio.cattle.io/applied",
  "banzaicloud.com/last-applied",
  "kopf.zalando.org/last-handled-configuration",
  "kubecfg.ksonnet.io/last-applied-configuration",
];

/** The oldest sealed-secrets key has this name and no label. */
export const LEGACY_SEALING_KEY = "sealed-secrets-key";
