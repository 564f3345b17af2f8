policy:
  # Zarf keeps the registry's and the git server's credentials in its namespace.
  protectedNamespaces: [kube-system, sealed-secrets, zarf]
  readConfinement:
    # UDS Core's operator watches Secrets in all namespaces.
    exemptRoles: [pepr-uds-core]

# This needs the Prometheus operator's CRDs.
monitoring:
  enabled: true
