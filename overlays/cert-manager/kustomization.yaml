# cert-manager makes every key in the cluster: this needs no seed, and its output holds no key.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: ml-prod
namePrefix: prod-
labels:
  - pairs: {environment: prod}
resources:
  - ../base
transformers:
  - tls-render.yaml
  - guard.yaml
validators:
  - tls-check.yaml
