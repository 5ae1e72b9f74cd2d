apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: has.dot
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: ingress
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
    enableIngress: true
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: clash
spec:
  rayVersion: 2.61.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.61.0"}]
        volumes: [{name: ca-vol, emptyDir: {}}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: old
spec:
  rayVersion: 2.40.0
  headGroupSpec:
    template:
      spec:
        containers: [{name: head, image: "rayproject/ray:2.40.0"}]
---
apiVersion: v1
kind: Pod
metadata:
  name: lost
  annotations:
    tls-render.dev/ray-client: "Widget/old"
spec:
  containers: [{name: main, image: registry.example/app}]
