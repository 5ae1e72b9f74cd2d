apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: platform}
spec:
  namespace: ml
  issuer: {type: cert-manager, issuerRef: {kind: ClusterIssuer, name: corp}}
  feast:
    mode: operator
    callers: {online: [checkout]}
  ray: {https: true}
