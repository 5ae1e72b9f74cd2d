apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: app}
spec:
  namespace: ml
  feast: {renewal: reload, clusterRbac: false}
