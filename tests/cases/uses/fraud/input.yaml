apiVersion: v1
kind: Pod
metadata:
  name: scorer
  annotations:
    tls-render.dev/feast-client: ml/features
    tls-render.dev/ray-client: ml/training
spec:
  containers: [{name: main, image: registry.example.com/scorer}]
