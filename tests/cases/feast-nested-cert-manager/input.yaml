apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
  services:
    registry: {local: {server: {restAPI: true}}}
    offlineStore: {server: {}}
    ui: {}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: train
  annotations:
    tls-render.dev/feast-client: "demo"
spec:
  selector:
    matchLabels: {app: train}
  template:
    metadata:
      labels: {app: train}
    spec:
      containers:
      - name: main
        image: registry.example/app
