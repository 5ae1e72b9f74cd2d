apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
  services:
    registry: {local: {server: {}}}
    offlineStore: {server: {}}
    onlineStore: {server: {}}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: training
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
