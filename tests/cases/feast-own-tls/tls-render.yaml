apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  accept:
  - {code: name-not-in-certificate, target: Job/team/train}
