apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: search
spec:
  strict: true
  platform: kubernetes
  issuer:
    trustDomain: prod
    type: cert-manager
    issuerRef: {kind: ClusterIssuer, name: corp}
    duration: 2160h
  uses:
    - ../../features/prod
