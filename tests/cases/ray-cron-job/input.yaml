apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: nightly
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    entrypoint: python train.py
    rayClusterSpec:
      rayVersion: 2.40.0
      headGroupSpec:
        template:
          spec:
            containers: [{name: head, image: "rayproject/ray:2.40.0"}]
---
apiVersion: ray.io/v1alpha1
kind: RayJob
metadata:
  generateName: once-
spec:
  entrypoint: python once.py
  rayClusterSpec:
    rayVersion: 2.40.0
    headGroupSpec:
      template:
        spec:
          containers: [{name: head, image: "rayproject/ray:2.40.0"}]
