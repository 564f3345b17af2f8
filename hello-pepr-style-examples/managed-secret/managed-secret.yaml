apiVersion: secretwarden.dev/v1alpha1
kind: ManagedSecret
metadata:
  name: orders
  namespace: hello-database
spec:
  template:
    labels:
      secretwarden.dev/copy: "true"
    annotations:
      secretwarden.dev/to-namespaces: hello-shop
      secretwarden.dev/keys: url
  secrets:
    password: { length: 32, keepPrevious: true }
    url: { compose: "postgres://shop:${password|url}@orders.hello-database/orders" }
