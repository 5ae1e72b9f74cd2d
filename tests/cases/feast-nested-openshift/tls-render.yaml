apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  platform: openshift
  ingressDomain: apps.example.com
  feast: {uiRoute: true}
