apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
spec:
  entrypoint: python train.py
  rayClusterSpec:
    rayVersion: 2.61.0
    headGroupSpec:
      template:
        spec:
          containers: [{name: head, image: "rayproject/ray:2.61.0"}]
    workerGroupSpecs:
    - groupName: cpu
      template:
        spec:
          containers: [{name: worker, image: "rayproject/ray:2.61.0"}]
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
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: guest
spec:
  entrypoint: python guest.py
  clusterSelector: {ray.io/cluster: training}
