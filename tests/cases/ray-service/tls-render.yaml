apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  ingressDomain: apps.example.com
  ray:
    tokenAuth: true
    operatorNamespace: ray-system
    peers: [{namespaceSelector: {matchLabels: {team: ci}}}]
