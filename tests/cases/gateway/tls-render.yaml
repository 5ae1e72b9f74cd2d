apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: app}
spec:
  namespace: ml
  ingressDomain: apps.example.com
  gateway:
    parentRefs: [{name: edge, namespace: infra}]
  ray: {tokenAuth: true, https: true}
  feast: {peers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: infra}}}]}
