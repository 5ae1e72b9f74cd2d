apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  verify: {image: registry.example/python:3.12, strangerNamespace: elsewhere}
