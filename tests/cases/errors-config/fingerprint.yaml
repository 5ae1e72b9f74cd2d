apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  issuer: {seedFingerprint: fp-0000000000000000}
