apiVersion: v1
kind: Secret
metadata:
  name: wildcard-tls
  namespace: hello-certs
  labels:
    secretwarden.dev/copy: "true"
  annotations:
    secretwarden.dev/to-namespaces: hello-w*
type: kubernetes.io/tls
stringData:
  tls.crt: not a real certificate
  tls.key: not a real key
