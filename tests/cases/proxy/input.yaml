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
apiVersion: apps/v1
kind: Deployment
metadata:
  name: notebook
  annotations:
    tls-render.dev/trust: "true"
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
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: operator
  annotations:
    tls-render.dev/trust: "true"
spec:
  name: operator
  source: catalog
  sourceNamespace: olm
