# As a generator, tls-render runs first, so this file's patches and labels reach what it makes.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ml-sandbox
generators:
  - tls-render.yaml
labels:
  - pairs: {environment: sandbox}
patches:
  - target: {kind: Deployment, name: feast-example}
    patch: |
      - op: add
        path: /spec/revisionHistoryLimit
        value: 2
transformers:
  - guard.yaml
