apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  feast: {mode: operator}
  ray: {mtls: false, networkPolicy: false, tokenAuth: true}
  proxy:
    http: http://proxy.corp.example:3128
    https: {secretKeyRef: {name: proxy, key: url}}
    noProxy: [.corp.example]
