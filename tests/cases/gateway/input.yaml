apiVersion: feast.dev/v1
kind: FeatureStore
metadata: {name: shop}
spec:
  feastProject: shop
  services:
    registry: {local: {server: {}}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: features}
spec:
  parentRefs: [{name: edge, namespace: infra}]
  hostnames: [features.example.com]
  rules: [{backendRefs: [{name: feast-shop-online, port: 443}]}]
---
apiVersion: gateway.networking.k8s.io/v1
kind: TLSRoute
metadata: {name: registry}
spec:
  parentRefs: [{name: edge, namespace: infra}]
  hostnames: [registry.example.com]
  rules: [{backendRefs: [{name: feast-shop-registry, port: 443}]}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: training}
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template: {spec: {containers: [{name: ray, image: "rayproject/ray:2.61.0"}]}}
