apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  platform: openshift
  ray: {mtls: false, oauth: false, networkPolicy: false, tokenAuth: false}
