apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: shop}
spec:
  feastProject: shop
  services:
    registry:
      local:
        server: {}
        persistence: {store: {type: sql, secretRef: {name: stores}}}
    onlineStore:
      server: {metrics: true}
      persistence: {store: {type: postgres, secretRef: {name: stores}}}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: edge, namespace: edge}
spec:
  feastProject: shop
  services:
    registry: {remote: {feastRef: {name: shop, namespace: ml}}}
    onlineStore:
      persistence: {store: {type: redis, secretRef: {name: elsewhere}}}
---
apiVersion: v1
kind: Secret
metadata: {name: stores}
stringData:
  postgres: "{host: db, database: feast, user: feast, password: example}"
  sql: "path: postgresql://feast:example@db/feast"
