apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: databases}
spec:
  namespace: ml
