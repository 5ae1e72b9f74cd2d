apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: platform}
spec:
  namespace: ml
  issuer: {generation: 2, alsoTrust: [1]}
  overrides:
  - target: RayCluster/training
    ray:
      tokenAuth: true
      peers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: fraud}}}]
  feast: {peers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: fraud}}}]}
