apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: training
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
---
apiVersion: v1
kind: Service
metadata:
  name: hooks
  annotations:
    tls-render.dev/serving-cert: "hooks-tls"
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
