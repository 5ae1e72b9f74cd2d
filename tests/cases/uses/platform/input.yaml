apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: features}
spec:
  feastProject: features
  services:
    registry: {local: {server: {}}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: training}
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray, image: rayproject/ray:2.61.0}]
