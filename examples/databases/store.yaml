apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: shop
  annotations:
    tls-render.dev/calls: postgres, redis
spec:
  feastProject: shop
  services:
    onlineStore:
      server:
        envFrom: [{secretRef: {name: database-passwords}}]
      persistence:
        store: {type: redis, secretRef: {name: shop-stores}}
    registry:
      local:
        persistence:
          store: {type: sql, secretRef: {name: shop-stores}}
---
# It holds no password, so it can be in Git, where tls-render can judge it.
apiVersion: v1
kind: Secret
metadata: {name: shop-stores}
stringData:
  sql: |
    path: postgresql+psycopg://feast:${POSTGRES_PASSWORD}@postgres.ml.svc/feast?sslmode=verify-full&sslrootcert=/etc/tls-render/trust/ca-bundle.crt
  redis: |
    connection_string: redis.ml.svc:6379,password=${REDIS_PASSWORD},ssl=true,ssl_check_hostname=true,ssl_ca_certs=/etc/tls-render/trust/ca-bundle.crt
