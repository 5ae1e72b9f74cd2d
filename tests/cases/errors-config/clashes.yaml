apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  platform: kubernetes
  issuer: {type: openshift, issuerRef: {name: corp}}
  ray: {oauth: true}
  secrets: sealed
  trust: {sources: [{file: missing.pem}]}
