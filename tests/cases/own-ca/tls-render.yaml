apiVersion: tls-render.dev/v1alpha1
kind: TLSRender
metadata: {name: demo}
spec:
  namespace: ml
  issuer:
    caFingerprint: 0F:CE:8D:67:EC:4E:E1:0C:8E:51:3F:9B:2C:B0:97:6B:48:F9:42:ED:91:9E:EC:F2:25:AC:E2:49:24:34:7C:63
