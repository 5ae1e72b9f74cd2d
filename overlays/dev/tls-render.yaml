apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: dev
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tls-render}
spec:
  issuer:
    type: local
    trustDomain: dev
  feast:
    mode: standalone
    renewal: reload
  ray:
    tokenAuth: true
