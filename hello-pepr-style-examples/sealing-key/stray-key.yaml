# Labelled as a sealing key, in a namespace that is not protected. It holds no real key.
apiVersion: v1
kind: Secret
metadata:
  name: stray-key
  namespace: default
  labels:
    sealedsecrets.bitnami.com/sealed-secrets-key: active
stringData:
  tls.key: example
