apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: fraud
spec:
  strict: true
  platform: kubernetes
  issuer:
    trustDomain: dev
    type: local
  uses:
    - ../../features/dev
  ray:
    tokenAuth: true
