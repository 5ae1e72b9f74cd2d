apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: checkout}
spec:
  namespace: checkout
  issuer: {type: cert-manager, issuerRef: {kind: ClusterIssuer, name: corp}}
  uses: [../platform]
