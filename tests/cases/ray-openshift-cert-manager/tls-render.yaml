apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  platform: openshift
  issuer: {type: cert-manager, issuerRef: {kind: ClusterIssuer, name: corp}}
  ray: {tokenAuth: true}
