apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: shop}
spec:
  feastProject: shop
  services:
    onlineStore:
      server:
        resources:
          limits: {cpu: 250m, memory: 1Gi}
