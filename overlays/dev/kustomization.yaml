# The local issuer: keys are derived from your seed, and the cluster needs only KubeRay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ml-dev
resources:
  - ../base
configMapGenerator:
  - name: bucket
    literals:
      - AWS_ENDPOINT_URL=http://minio.ml-dev.svc:9000
secretGenerator:
  - name: bucket-login
    literals:
      - AWS_ACCESS_KEY_ID=example
      - AWS_SECRET_ACCESS_KEY=example
patches:
  - target: {kind: FeatureStore}
    patch: |
      - op: add
        path: /spec/services/offlineStore/server/envFrom
        value: [{configMapRef: {name: bucket}}, {secretRef: {name: bucket-login}}]
  - target: {kind: RayCluster}
    patch: |
      - op: add
        path: /spec/workerGroupSpecs/0/template/spec/containers/0/envFrom
        value: [{configMapRef: {name: bucket}}, {secretRef: {name: bucket-login}}]
transformers:
  - tls-render.yaml
  - guard.yaml
