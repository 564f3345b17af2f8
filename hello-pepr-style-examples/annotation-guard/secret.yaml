apiVersion: v1
kind: Secret
metadata:
  name: hello-guard
  namespace: default
stringData:
  password: only-an-example
