apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: app}
spec:
  namespace: ml
  ingressDomain: apps.example.com
  gateway:
    parentRefs: [{name: edge, namespace: infra}]
  feast: {renewal: reload}
  ray: {tokenAuth: true, https: true}
