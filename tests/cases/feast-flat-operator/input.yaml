apiVersion: feast.dev/v1alpha1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
  services:
    offlineStore: {}
    onlineStore: {image: registry.example/feast}
