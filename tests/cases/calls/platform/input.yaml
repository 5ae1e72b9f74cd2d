apiVersion: feast.dev/v1
kind: FeatureStore
metadata:
  name: demo
  annotations: {tls-render.dev/calls: cache}
spec: {feastProject: demo}
---
apiVersion: v1
kind: Service
metadata:
  name: cache
  annotations: {tls-render.dev/serving-cert: cache-tls}
spec:
  ports: [{port: 6379}]
---
apiVersion: ray.io/v1
kind: RayService
metadata: {name: ranker}
spec:
  rayClusterConfig:
    headGroupSpec:
      template:
        spec:
          containers: [{name: ray, image: "rayproject/ray:2.61.0"}]
