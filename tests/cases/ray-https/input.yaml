apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chat
spec:
  serveConfigV2: |
    http_options: {port: 8001}
  rayClusterConfig:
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
apiVersion: batch/v1
kind: Job
metadata:
  name: evaluate
  annotations:
    tls-render.dev/ray-client: "RayService/chat"
spec:
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: registry.example/app}]
