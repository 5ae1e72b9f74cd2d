apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  issuer: {type: cert-manager, issuerRef: {kind: ClusterIssuer, name: corp}}
  ray:
    peers: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: airflow}}}]
