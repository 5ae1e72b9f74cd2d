apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: typos
spec:
  feastProject: demo
  services:
    onlineStor: {}
    registry: {local: {server: {logLevel: loud}}}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: both
spec:
  feastProject: demo
  services:
    registry: {local: {}, remote: {hostname: registry.example}}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: clash
spec:
  feastProject: demo
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: feast-clash-client
---
apiVersion: v1
kind: Pod
metadata:
  name: lost
  namespace: team
  annotations:
    tls-render.dev/feast-client: "ml/nowhere"
spec:
  containers: [{name: main, image: registry.example/app}]
