apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: lab}
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: ray, image: "rayproject/ray:2.61.0"}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: engine}
data:
  config: |
    type: ray.engine
    kuberay_conf: {cluster_name: lab, namespace: ml}
---
apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: shop
  annotations: {tls-render.dev/ray-client: lab}
spec:
  feastProject: shop
  batchEngine: {configMapRef: {name: engine}}
