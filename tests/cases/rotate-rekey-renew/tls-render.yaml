apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  issuer: {issuedAt: 2026-06-01}
  ray: {tokenAuth: true}
  feast: {renewal: restart}
