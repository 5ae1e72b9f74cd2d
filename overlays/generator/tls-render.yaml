apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: sandbox
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tls-render}
spec:
  resources:
    - ../base/featurestore.yaml
    - ../base/raycluster.yaml
  issuer:
    type: local
    trustDomain: sandbox
  feast:
    mode: standalone
    renewal: reload
  ray:
    tokenAuth: true
