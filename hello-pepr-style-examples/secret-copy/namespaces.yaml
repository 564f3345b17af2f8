apiVersion: v1
kind: Namespace
metadata:
  name: hello-certs
---
apiVersion: v1
kind: Namespace
metadata:
  name: hello-web
  annotations:
    secretwarden.dev/accept-from: hello-certs
---
# This one has not agreed, so it gets no copy.
apiVersion: v1
kind: Namespace
metadata:
  name: hello-wiki
