apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
spec:
  feastProject: demo
  feastProjectDir:
    packaged: {image: registry.example/features, featureRepoPath: /opt/repo}
  authz:
    oidc: {secretRef: {name: oidc}, caCertConfigMap: {name: oidc-ca}, tokenEnvVar: TOKEN}
  services:
    registry:
      local:
        persistence: {file: {path: registry.db, pvc: {create: {}, mountPath: /registry}}}
    offlineStore:
      persistence: {file: {type: duckdb, pvc: {ref: {name: offline}, mountPath: /offline}}}
