apiVersion: v1
kind: Service
metadata:
  name: hooks
  annotations:
    tls-render.dev/serving-cert: "hooks-tls"
spec:
  selector: {app: hooks}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hooks
spec:
  selector:
    matchLabels: {app: hooks}
  template:
    metadata:
      labels: {app: hooks}
    spec:
      containers:
      - name: main
        image: registry.example/app
        args: [--tls-cert-file=/tls/tls.crt]
        volumeMounts: [{name: tls, mountPath: /tls}]
      volumes: [{name: tls, secret: {secretName: hooks-tls}}]
