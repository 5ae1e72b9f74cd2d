apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: app}
spec:
  namespace: ml
  feast:
    renewal: reload
    networkPolicy: true
    peers: [{ipBlock: {cidr: 10.1.0.0/16}}]
