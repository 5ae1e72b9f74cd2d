apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: training
spec:
  rayVersion: 2.61.0
  enableInTreeAutoscaling: true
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
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
  annotations:
    tls-render.dev/ray-client: "training"
spec:
  selector:
    matchLabels: {app: notebook}
  template:
    metadata:
      labels: {app: notebook}
    spec:
      containers:
      - name: main
        image: registry.example/app
