apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: own
spec:
  rayVersion: 2.61.0
  tlsOptions: {enabled: true}
  networkPolicy: {mode: DenyAll}
  authOptions: {mode: token}
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: skipped
  annotations:
    tls-render.dev/skip: "true"
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
