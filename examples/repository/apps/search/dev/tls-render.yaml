apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: search
spec:
  strict: true
  platform: kubernetes
  issuer:
    trustDomain: dev
    type: local
  uses:
    - ../../features/dev
