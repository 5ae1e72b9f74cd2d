# With no config.kubernetes.io/function annotation, kustomize looks for an installed plugin.
apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: dev
spec:
  issuer:
    type: local
    trustDomain: dev
  feast:
    mode: standalone
    renewal: reload
  ray:
    tokenAuth: true
