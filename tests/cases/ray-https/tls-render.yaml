apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  ray:
    tokenAuth: true
    https: true
    operatorNamespace: ray-system
    peers: [{namespaceSelector: {matchLabels: {team: ci}}}]
