apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  issuer:
    type: cert-manager
    issuerRef: {kind: ClusterIssuer, name: vault}
    keyType: rsa
    duration: 768h
