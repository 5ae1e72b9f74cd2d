apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata:
  name: features
spec:
  strict: true
  platform: kubernetes
  issuer:
    trustDomain: prod
    type: cert-manager
    issuerRef: {kind: ClusterIssuer, name: corp}
    duration: 2160h
  feast:
    mode: standalone
    renewal: reload
    networkPolicy: true
    peers:
      - namespaceSelector:
          matchExpressions:
            - {key: kubernetes.io/metadata.name, operator: In, values: [fraud-prod, search-prod]}
