apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  feast: {mode: operator, version: 0.45.0}
