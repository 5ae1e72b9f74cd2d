apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: test}
spec:
  namespace: ml
  feast: {mode: operator}
  ray: {https: false}
