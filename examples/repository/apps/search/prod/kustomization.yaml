apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: search-prod
resources:
  - ../base
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: ranker
        annotations:
          tls-render.dev/feast-client: features-prod/store
