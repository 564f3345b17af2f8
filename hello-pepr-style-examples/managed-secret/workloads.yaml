# The database reads every key from files under /run/orders.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: orders
  namespace: hello-database
  annotations:
    secretwarden.dev/mount: orders
    secretwarden.dev/mount-path: /run/orders
spec:
  serviceName: orders
  selector:
    matchLabels: { app: orders }
  template:
    metadata:
      labels: { app: orders }
    spec:
      containers:
        - name: database
          image: registry.k8s.io/pause:3.10
---
# The shop reads the copy into its environment, so a new value needs new Pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  namespace: hello-shop
  annotations:
    secretwarden.dev/restart-on-change: "true"
spec:
  selector:
    matchLabels: { app: shop }
  template:
    metadata:
      labels: { app: shop }
    spec:
      containers:
        - name: shop
          image: registry.k8s.io/pause:3.10
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: { name: orders, key: url }
