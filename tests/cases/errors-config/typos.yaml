apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  isuer: {}
  secrets: seald
  ray: {mtls: maybe}
  issuer: {generation: 0, issuedAt: soon}
  proxy: {http: "http://user:password@proxy:3128"}
