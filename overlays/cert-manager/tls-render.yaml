apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: prod
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tls-render}
spec:
  issuer:
    type: cert-manager
    issuerRef: {kind: ClusterIssuer, name: corp}
  feast:
    mode: standalone
    renewal: reload
  ray:
    tokenAuth: true
