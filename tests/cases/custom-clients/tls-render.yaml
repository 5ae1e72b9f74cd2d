apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: app}
spec:
  namespace: ml
  ray: {tokenAuth: true}
  proxy: {https: "http://proxy.example:3128"}
  podTemplates:
  - {group: example.com, kind: Widget, paths: [spec.pools.template]}
