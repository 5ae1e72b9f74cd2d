apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  trust:
    sources:
    - file: certs/corp.pem
    - folder: certs
    - configMap: partner
    - ownRoot: true
    - publicRoots: false
