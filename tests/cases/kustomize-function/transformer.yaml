apiVersion: config.kubernetes.io/v1
kind: ResourceList
functionConfig:
  apiVersion: tls-render.dev/v1alpha1
  kind: TLSRender
  metadata:
    name: demo
    annotations: {config.kubernetes.io/local-config: "true"}
  spec:
    namespace: ml
    ray: {tokenAuth: true}
items:
- apiVersion: ray.io/v1
  kind: RayCluster
  metadata:
    name: training
    annotations:
      internal.config.kubernetes.io/id: "1"
  spec:
    rayVersion: 2.61.0
    headGroupSpec:
      template:
        spec:
          containers: [{name: head, image: "rayproject/ray:2.61.0"}]
