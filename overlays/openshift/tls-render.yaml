apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: openshift
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tls-render}
spec:
  platform: openshift
  ingressDomain: apps.example.com
  issuer:
    type: openshift
    trustDomain: staging
  feast:
    mode: operator
  ray:
    tokenAuth: true
  accept:
    - code: renewal-erases # the sample holds no data; give a real store `persistence`
