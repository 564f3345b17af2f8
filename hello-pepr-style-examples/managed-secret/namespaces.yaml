apiVersion: v1
kind: Namespace
metadata:
  name: hello-database
---
apiVersion: v1
kind: Namespace
metadata:
  name: hello-shop
  annotations:
    secretwarden.dev/accept-from: hello-database
