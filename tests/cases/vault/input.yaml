apiVersion: v1
kind: Service
metadata:
  name: hooks
  annotations:
    tls-render.dev/serving-cert: "hooks-tls"
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
