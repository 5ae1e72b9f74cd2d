apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: features
spec:
  strict: true
  platform: kubernetes
  issuer:
    trustDomain: dev
    type: local
  feast:
    mode: standalone
    renewal: reload
    networkPolicy: true
    peers:
      - namespaceSelector:
          matchExpressions:
            - {key: kubernetes.io/metadata.name, operator: In, values: [fraud-dev, search-dev]}
