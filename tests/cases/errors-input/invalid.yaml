kind: Service
---
apiVersion: v1
kind: Service
metadata:
  name: hooks
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: v1
kind: Service
metadata:
  name: hooks
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: v1
kind: Pod
metadata:
  name: typo
  annotations:
    tls-render.dev/ray-cleint: "training"
spec:
  containers: [{name: main, image: registry.example/app}]
---
apiVersion: v1
kind: Pod
metadata:
  name: misplaced
  annotations:
    tls-render.dev/serving-cert: "tls"
spec:
  containers: [{name: main, image: registry.example/app}]
