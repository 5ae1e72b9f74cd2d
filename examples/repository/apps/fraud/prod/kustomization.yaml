apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: fraud-prod
resources:
  - ../base
patches:
  - patch: |
      apiVersion: ray.io/v1
      kind: RayCluster
      metadata:
        name: training
        annotations:
          tls-render.dev/feast-client: features-prod/store
