apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  platform: openshift
  trust: {sources: [{openshift: true}, {file: corp.pem}]}
