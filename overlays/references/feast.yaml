# Where a FeatureStore, flat or nested, names other objects.
nameReference:
  - kind: ConfigMap
    version: v1
    fieldSpecs:
      - {kind: FeatureStore, path: spec/authz/oidc/caCertConfigMap/name}
      - {kind: FeatureStore, path: spec/batchEngine/configMapRef/name}
      - {kind: FeatureStore, path: spec/cronJob/containerConfigs/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/cronJob/containerConfigs/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/feastProjectDir/git/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/feastProjectDir/git/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/lineageServer/server/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/lineageServer/server/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/server/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/server/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/server/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/server/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/server/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/server/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/registry/remote/tls/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/ui/env/valueFrom/configMapKeyRef/name}
      - {kind: FeatureStore, path: spec/services/ui/envFrom/configMapRef/name}
      - {kind: FeatureStore, path: spec/services/volumes/configMap/name}
      - {kind: FeatureStore, path: spec/services/volumes/projected/sources/configMap/name}
  - kind: FeatureStore
    group: feast.dev
    fieldSpecs:
      - {kind: FeatureStore, path: spec/services/registry/remote/feastRef}
      - {path: metadata/annotations/tls-render.dev\/feast-client}
  - kind: PersistentVolumeClaim
    version: v1
    fieldSpecs:
      - {kind: FeatureStore, path: spec/services/offlineStore/persistence/file/pvc/ref/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/persistence/file/pvc/ref/name}
      - {kind: FeatureStore, path: spec/services/registry/local/persistence/file/pvc/ref/name}
      - {kind: FeatureStore, path: spec/services/volumes/persistentVolumeClaim/claimName}
  - kind: Secret
    version: v1
    fieldSpecs:
      - {kind: FeatureStore, path: spec/authz/oidc/secretRef/name}
      - {kind: FeatureStore, path: spec/cronJob/containerConfigs/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/cronJob/containerConfigs/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/feastProjectDir/git/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/feastProjectDir/git/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/openlineage/apiKeySecretRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/apiKeySecretRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/connectionStringSecretRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/lineageServer/server/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/lineageServer/server/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/openlineage/consumer/lineageServer/server/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/persistence/store/secretRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/server/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/server/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/server/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/offlineStore/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/persistence/store/secretRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/server/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/server/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/server/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/onlineStore/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/persistence/store/secretRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/server/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/server/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/server/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/registry/local/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/ui/env/valueFrom/secretKeyRef/name}
      - {kind: FeatureStore, path: spec/services/ui/envFrom/secretRef/name}
      - {kind: FeatureStore, path: spec/services/ui/tls/secretRef/name}
      - {kind: FeatureStore, path: spec/services/volumes/projected/sources/secret/name}
      - {kind: FeatureStore, path: spec/services/volumes/secret/secretName}
