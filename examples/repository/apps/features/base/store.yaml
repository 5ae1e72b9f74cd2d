apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: store
spec:
  feastProject: shop
  services:
    registry:
      local:
        server: {}
        persistence:
          file:
            path: registry.db
            pvc: {create: {}, mountPath: /data/registry}
    onlineStore:
      persistence:
        file:
          path: online.db
          pvc: {create: {}, mountPath: /data/online}
