apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: example
spec:
  feastProject: example
  services:
    registry:
      local:
        server: {}
    offlineStore:
      server: {}
    onlineStore:
      server:
        resources:
          requests: {cpu: 250m, memory: 512Mi}
          limits: {memory: 1Gi}
