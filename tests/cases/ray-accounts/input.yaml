apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: lab
spec:
  rayVersion: 2.61.0
  authOptions: {mode: token, enableK8sTokenAuth: true}
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
  namespace: airflow
  annotations:
    tls-render.dev/ray-client: ml/lab
spec:
  template:
    spec:
      serviceAccountName: worker
      restartPolicy: Never
      containers: [{name: main, image: registry.example/app}]
