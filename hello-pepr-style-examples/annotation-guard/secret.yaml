apiVersion: v1
kind: Secret
metadata:
  name: hello
  namespace: default
stringData:
  greeting: only-an-example
