apiVersion: kubeflow.org/v1
kind: Notebook
metadata:
  name: desk
  annotations: {tls-render.dev/ray-client: lab}
spec:
  template:
    spec:
      containers: [{name: desk, image: registry.example/jupyter}]
---
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
  annotations: {tls-render.dev/feast-client: features}
spec:
  pytorchReplicaSpecs:
    Master:
      template:
        spec:
          containers: [{name: pytorch, image: registry.example/train}]
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: own
  annotations: {tls-render.dev/trust: "true"}
spec:
  pools:
  - template:
      spec:
        containers: [{name: main, image: registry.example/widget}]
