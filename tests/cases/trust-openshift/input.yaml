apiVersion: apps/v1
kind: Deployment
metadata:
  name: fetch
  annotations:
    tls-render.dev/trust: "true"
spec:
  selector:
    matchLabels: {app: fetch}
  template:
    metadata:
      labels: {app: fetch}
    spec:
      containers:
      - name: main
        image: registry.example/app
