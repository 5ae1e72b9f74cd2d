apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: fraud}
spec:
  namespace: fraud
  uses: [../platform]
