apiVersion: config.kubernetes.io/v1
kind: ResourceList
functionConfig:
  apiVersion: tls-render.dev/v1alpha1
  kind: TLSRender
  metadata: {name: demo}
  spec:
    namespace: ml
    resources: [service.yaml]
items: []
