# The flat layout: registry, online and offline servers, each with its own Deployment.
apiVersion: feast.dev/v1alpha1
kind: FeatureStore
metadata:
  name: NAME
  namespace: ml
spec:
  feastProject: benchmark
  services:
    onlineStore: {}
    offlineStore: {}
