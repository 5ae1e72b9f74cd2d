apiVersion: tls-render.dev/v1alpha1
kind: TLSCheck
metadata:
  name: prod
  annotations:
    config.kubernetes.io/function: |
      exec: {path: tls-render}
